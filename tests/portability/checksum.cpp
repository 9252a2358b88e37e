// Checks that every operation gives the bits in a file, on each instruction set and under each floating-point mode.
//   checksum FILE [CALL]   compares, and prints what it covered; CALL is left out, for an emulator that gets it wrong
//   checksum --print       writes such a file
#include <cinttypes>
#include <cstdio>
#include <sstream>
#include <string>

#include "float_mode.hpp"
#include "operations.hpp"

namespace checksum {
namespace {

namespace fb = fewbits;

std::string listing;  // A line for each call of the current pass: its name and its hash.
std::string left_out;
std::uint64_t mode_of_caller = 0;

// FNV-1a.
std::uint64_t hash(const void* data, std::size_t bytes, std::uint64_t state = 0xCBF29CE484222325) {
  for (std::size_t i = 0; i < bytes; ++i) state = (state ^ static_cast<const unsigned char*>(data)[i]) * 0x100000001B3;
  return state;
}

std::string hexadecimal(std::uint64_t value) {
  char text[17];
  std::snprintf(text, sizeof text, "%016" PRIx64, value);
  return text;
}

std::string run_pass(fb::isa set, int direction, bool flush) {
  if (!set_float_mode(direction, flush)) return "the rounding direction could not be set\n";
  mode_of_caller = float_mode();
  listing.clear();
  run_operations(set);
  return listing;
}

void print_lines_not_in(const std::string& expected, const std::string& actual) {
  std::istringstream lines(actual);
  for (std::string line; std::getline(lines, line);) {
    if (expected.find(line + '\n') == std::string::npos) std::printf("  %s\n", line.c_str());
  }
}

bool agrees_in_every_mode(fb::isa set, const std::string& expected) {
  for (const bool flush : {false, true}) {
    if (flush && flush_bits == 0) continue;
    for (const auto& direction : directions) {
      const std::string actual = run_pass(set, direction.value, flush);
      if (actual == expected) continue;
      std::printf("%s differs when rounding %s%s:\n", fb::name(set), direction.name, flush ? " and flushing" : "");
      print_lines_not_in(expected, actual);
      return false;
    }
  }
  return true;
}

bool agrees_everywhere(std::FILE* file) {
  std::string expected;
  for (char name[100], sum[20]; std::fscanf(file, "%99s %19s", name, sum) == 2;) {
    if (name != left_out) expected += std::string(name) + ' ' + sum + '\n';
  }
  bool agrees = true;
  std::string covered;
  for (const fb::isa set : {fb::isa::scalar, fb::isa::avx2, fb::isa::avx512, fb::isa::neon}) {
    if (!fb::supported(set)) continue;
    agrees = agrees_in_every_mode(set, expected) && agrees;
    covered += std::string(" ") + fb::name(set);
  }
  if (agrees) {
    const std::string sum =
        left_out.empty() ? hexadecimal(hash(expected.data(), expected.size())) : "of all but " + left_out;
    std::printf("checksum %s in %zu modes on%s\n", sum.c_str(), std::size(directions) * (flush_bits == 0 ? 1 : 2),
                covered.c_str());
  }
  return agrees;
}

}  // namespace

void record(const char* name, fb::status result, fb::errc expected, const void* output, std::size_t bytes) {
  if (name == left_out) return;
  listing += std::string(name) + ' ' + hexadecimal(hash(output, bytes, hash(&result.index, sizeof result.index)));
  if (result.code != expected) listing += std::string(" unexpected status: ") + fb::message(result);
  if (float_mode() != mode_of_caller) listing += " the caller's mode or flags were not restored";
  listing += '\n';
}

void record_values(const char* name, const void* output, std::size_t bytes) {
  std::feclearexcept(FE_ALL_EXCEPT);
  record(name, {}, fb::errc::ok, output, bytes);
}

}  // namespace checksum

int main(int argc, char** argv) {
  const std::string argument = argc == 2 || argc == 3 ? argv[1] : "";
  if (argument == "--print") {
    std::fputs(checksum::run_pass(fewbits::isa::scalar, FE_TONEAREST, false).c_str(), stdout);
    return 0;
  }
  std::FILE* const file = std::fopen(argument.c_str(), "r");  // WASI's C++ library has no file streams.
  if (file == nullptr) {
    std::fputs("usage: checksum FILE [CALL] | --print, where FILE can be read\n", stderr);
    return 2;
  }
  if (argc == 3) checksum::left_out = argv[2];
  const bool agrees = checksum::agrees_everywhere(file);
  std::fclose(file);
  return agrees ? 0 : 1;
}
