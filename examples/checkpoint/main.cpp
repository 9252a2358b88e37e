#include <unistd.h>

#include <iostream>

#include "command_line.hpp"

int main(int argc, char** argv) {
  return checkpoint::run(argc, argv, std::cout, {std::cerr, isatty(STDERR_FILENO) != 0});
}
