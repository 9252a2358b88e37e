// The words of the program's reports, for a file and for a folder.
#pragma once

#include <string>

#include "plan.hpp"

namespace checkpoint {

/// A tensor's format, or else its dtype.
std::string storage_name(const tensor& stored);

/// "kept" or the new storage, and the tensor's remark.
std::string fate_of(const tensor& stored, const tensor& wanted);

/// A line for each remark that any tensor has.
std::string legend(const model& source);

/// The chosen format, in words.
std::string describe(const settings& chosen);

/// A line that names the instruction set.
std::string isa_line();

}  // namespace checkpoint
