// What other tools call their codes and the parameters that go with them.
#pragma once

#include <initializer_list>
#include <map>
#include <string>

#include "model.hpp"

namespace checkpoint {

/// Whether one of these shell patterns matches the text.
bool matches_any(const std::string& text, std::initializer_list<const char*> patterns);

/// The name without this ending, or all of it if it has another.
std::string without_ending(const std::string& name, std::string_view ending);

/// "a.b." and "c" of "a.b.c".
std::string module_of(const std::string& name);
std::string leaf_of(const std::string& name);

/// Whether the entry has integers or 8-bit floats under a name that tools give to a layer's weight.
bool is_coded_weight(const std::string& name, const tensor& stored);

/// Whether the name alone says that the entry is a quantizer's scale, zero point or the like.
bool is_quantizer_parameter(const std::string& name, const model& source);

/// Whether it is such a parameter of a layer's input, output or cache, which says nothing of the weight.
bool describes_activations(const std::string& name);

/// For each entry that goes with codes in this file, the name of those codes.
std::map<std::string, std::string> find_owners(const model& source);

}  // namespace checkpoint
