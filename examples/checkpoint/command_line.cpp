#include "command_line.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <fewbits/isa.hpp>
#include <filesystem>
#include <limits>
#include <new>

#include "builtin_model.hpp"
#include "error.hpp"
#include "mapped_files.hpp"
#include "table.hpp"
#include "unfinished.hpp"

namespace checkpoint {
namespace {

struct request {
  std::optional<std::string> input;
  std::optional<std::string> output;
  bool compare = false;
  settings chosen;
};

// CLI11 alone would wrap a negative number, clamp a huge one, and read 010 as octal.
template <class Integer>
CLI::Option* add_number(CLI::App& app, const std::string& name, Integer& value, Integer least, const char* help) {
  const auto store = [&value, name, least](const std::string& text) {
    const auto [end, cause] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (cause == std::errc{} && end == text.data() + text.size() && value >= least) return;
    throw CLI::ValidationError(name, fmt::format("'{}' is not a whole number from {} to {}", text, least,
                                                 std::numeric_limits<Integer>::max()));
  };
  return app.add_option_function<std::string>(name, store, help)->type_name("N")->default_str(std::to_string(value));
}

request parse(CLI::App& app, int argc, const char* const* argv) {
  request wanted;
  settings& chosen = wanted.chosen;
  std::string input;
  std::string output;
  std::string target(chosen.target->name);
  std::string mode;
  std::string names;
  for (const format& known : formats) names += fmt::format("{}{}", names.empty() ? "" : " ", known.name);

  const auto* model = app.add_option("model", input, "A .safetensors file; without it, a small built-in model");
  auto* to = app.add_option("--to", target, "One of: " + names)->type_name("FORMAT")->capture_default_str();
  auto* out = app.add_option("-o,--out", output, "Write the result here")->type_name("FILE");
  auto* rounding = app.add_option("--rounding", mode, "By default stochastic for bf16, and nearest for the others")
                       ->check(CLI::IsMember({"nearest", "stochastic"}));
  app.add_flag("--compare", wanted.compare, "Compare the size and error of all formats")->excludes(to, out, rounding);
  const auto* seed = add_number<std::uint64_t>(app, "--seed", chosen.seed, 0, "The seed of stochastic rounding");
  const auto* group = add_number<std::int64_t>(app, "--group-size", chosen.group_size, 1, "For int4 and int2");
  app.add_option("--keep", chosen.keep, "Leave the tensors that match this shell pattern alone; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  app.add_flag("--saturate", chosen.saturate, "Clamp values that are too large for their new type");
  app.add_flag("--round-all", chosen.rounds_all, "Also convert the fp32 tensors of a 16-bit model");
  app.parse(argc, argv);

  if (*model) wanted.input = input;
  chosen.is_shard = fnmatch("*[0-9]-of-[0-9]*", std::filesystem::path(input).filename().c_str(), 0) == 0;
  if (*out) wanted.output = output;
  if (*out && output.empty()) throw CLI::ValidationError("--out", "the name is empty");
  if (wanted.compare) return wanted;

  const std::map<std::string, std::string> aliases = {{"fp32", "f32"}, {"fp16", "f16"}, {"fp8", "e4m3fn"}};
  if (aliases.count(target) != 0) target = aliases.at(target);
  chosen.target = find_format(target);
  if (chosen.target == nullptr)
    throw CLI::ValidationError("--to", fmt::format("'{}' is not one of: {}", target, names));
  chosen.stochastic = *rounding ? mode == "stochastic" : target == "bf16";
  if (chosen.stochastic && target != "bf16" && target != "f16") {
    throw CLI::ValidationError("--rounding", "stochastic applies to bf16 and f16 only");
  }
  if (*seed && !chosen.stochastic) throw CLI::ValidationError("--seed", "applies to stochastic rounding only");
  if (*group && chosen.target->groups != grouping::chosen) {
    throw CLI::ValidationError("--group-size", "applies to int4 and int2 only");
  }
  return wanted;
}

std::string run_on(std::string_view bytes, const request& wanted, progress_stream log) {
  return wanted.compare ? compare_formats(bytes, wanted.chosen, log)
                        : convert_checkpoint(bytes, wanted.chosen, wanted.output, log);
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

// An exception would not do: the JSON library allocates in its destructors.
[[noreturn]] void report_no_memory() {
  unfinished::remove_now();
  std::fputs("error: out of memory; a model with very many tensors needs less when it is split into several files\n",
             stderr);
  std::_Exit(1);
}

std::string carry_out(const request& wanted, progress_stream log) {
  if (const fewbits::status status = fewbits::check_environment(); !status.ok()) {
    log.out << "warning: " << fewbits::message(status) << '\n';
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

}  // namespace

int run(int argc, const char* const* argv, std::ostream& out, progress_stream log) {
  CLI::App app("Narrows a checkpoint's 64-bit tensors, and rounds or quantizes its weights.", "examples/run");
  app.failure_message([](const CLI::App* /*app*/, const CLI::Error& cause) {
    return printable(cause.what()) + "\nRun with --help for more information.\n";
  });
  std::set_new_handler(report_no_memory);
  try {
    out << carry_out(parse(app, argc, argv), log) << std::flush;
    if (!out) fail("cannot print the table");
    return 0;
  } catch (const CLI::ParseError& cause) {
    return app.exit(cause, out, log.out) == 0 ? 0 : 2;
  } catch (const std::exception& cause) {
    log.out << "error: " << printable(cause.what()) << '\n';
    return 1;
  }
}

}  // namespace checkpoint
