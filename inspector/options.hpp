// What the command line asks of the inspector. It keeps the parser's headers apart from the window's.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace inspector {

struct options {
  std::string file;
  std::string target = "xe-pvc";
  std::string shape;
  std::string type;
  std::string schedule;
  bool simulates = false;
  bool checks = false;
  std::string follow;
  std::string grid;
  std::string block;
  std::string compare;
  std::vector<std::string> weights;

  std::optional<std::string> pass;  ///< Its number or its name.
  std::optional<int> line;
  std::optional<std::array<int, 2>> element;
  std::string tab;
  bool shows_diff = false;
  bool shows_hardware = false;
  bool shows_values = false;
  std::string theme;  ///< Empty takes the one that is remembered.
  std::array<int, 2> size{1600, 900};
  float scale = 0;  ///< 0 takes the monitor's.

  std::string screenshot;
  std::string svg;
  std::string page;
  std::string transcript;
};

void run(const options& wanted);

}  // namespace inspector
