// The tests of the inspector's models, as one translation unit. They all include the same headers, which take longer to
// compile and to lint than the tests themselves.
// NOLINTBEGIN(bugprone-suspicious-include)
#include "checked_test.cpp"
#include "files_test.cpp"
#include "final_code_test.cpp"
#include "foreign_test.cpp"
#include "performance_test.cpp"
#include "pictures_test.cpp"
#include "text_test.cpp"
// NOLINTEND(bugprone-suspicious-include)
