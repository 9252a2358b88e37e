#include "recorded.hpp"

#include <fstream>
#include <sstream>

std::vector<recorded_case> read_cases(const std::string& path) {
  std::vector<recorded_case> cases;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    std::istringstream words(line);
    std::string key;
    if (!(words >> key) || key[0] == '#') continue;
    if (key == "case") cases.emplace_back();
    recorded_field& field = cases.back()[key];
    std::string word;
    words >> field.word >> word;
    std::istringstream lengths(word);
    while (std::getline(lengths, word, ',')) field.shape.push_back(std::stoll(word));
    const bool is_integer = field.word[0] == 'i' || field.word[0] == 'u';
    while (words >> word) field.elements.push_back(std::stoull(word, nullptr, is_integer ? 10 : 16));
  }
  return cases;
}
