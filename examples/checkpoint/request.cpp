#include "request.hpp"

#include <unistd.h>

#include <fewbits/isa.hpp>
#include <filesystem>

#include "builtin_model.hpp"
#include "error.hpp"
#include "folder/folder_jobs.hpp"
#include "mapped_files.hpp"

namespace checkpoint {
namespace {

std::string run_on(std::string_view bytes, const request& wanted, progress_stream log) {
  return wanted.compare ? compare_formats(bytes, wanted.chosen.common, log)
                        : convert_checkpoint(bytes, wanted.chosen.common, wanted.output, log);
}

// Renaming would replace it all the same, and for the superuser so would writing.
void refuse_read_only(const std::string& path) {
  using std::filesystem::perms;
  std::error_code absent;
  const std::filesystem::file_status status = std::filesystem::status(path, absent);
  const bool has_no_writer =
      (status.permissions() & (perms::owner_write | perms::group_write | perms::others_write)) == perms::none;
  if (is_regular_file(status) && (has_no_writer || access(path.c_str(), W_OK) != 0))
    fail("cannot write '{}': it is read-only", path);
}

}  // namespace

std::string carry_out(const request& wanted, progress_stream log) {
  if (const fewbits::status status = fewbits::check_environment(); !status.ok()) {
    log.out << "warning: " << fewbits::message(status) << '\n';
  }
  if (wanted.is_folder) {
    return wanted.compare ? compare_folder_formats(*wanted.input, wanted.chosen, log)
                          : convert_folder(*wanted.input, wanted.chosen, wanted.output, log);
  }
  if (wanted.output) refuse_read_only(*wanted.output);
  if (!wanted.input) {
    return "No file was named, so this is the built-in model.\n\n" + run_on(builtin_model(), wanted, log);
  }
  std::error_code absent;
  if (wanted.output && std::filesystem::equivalent(*wanted.input, *wanted.output, absent)) {
    fail("--out names the input, whose precision would be lost for good: choose another file");
  }
  return run_on(mapped_files({*wanted.input}).bytes(), wanted, log);
}

}  // namespace checkpoint
