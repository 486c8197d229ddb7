#include "plugins.hpp"

void apps::prepare_for_plugins(char** /*words*/) {}
