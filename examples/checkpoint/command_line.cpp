#include "command_line.hpp"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <new>
#include <thread>

#include "error.hpp"
#include "file_kind.hpp"
#include "request.hpp"
#include "table.hpp"
#include "unfinished.hpp"

namespace checkpoint {
namespace {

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

void require_of(const CLI::App& app, const char* option, bool applies, const char* reason) {
  if (app.count(option) != 0 && !applies) throw CLI::ValidationError(option, reason);
}

std::string file_formats() {
  std::string names;
  for (const format& known : formats) names += fmt::format("{}{}", names.empty() ? "" : " ", known.name);
  return names;
}

std::string folder_formats() { return fmt::format("f32 f16 bf16 {}", fmt::join(coding_names, " ")); }

void choose_format(request& wanted, std::string name) {
  const std::map<std::string, std::string> aliases = {{"fp32", "f32"}, {"fp16", "f16"}, {"fp8", "e4m3fn"}};
  if (aliases.count(name) != 0) name = aliases.at(name);
  const format* target = find_format(name);
  const auto* layers = std::find(coding_names.begin(), coding_names.end(), name == "e4m3fn" ? "fp8" : name);
  if (wanted.is_folder && layers != coding_names.end()) {
    wanted.chosen.layers = {static_cast<coding>(layers - coding_names.begin()), wanted.chosen.common.group_size};
  } else if (target != nullptr && (!wanted.is_folder || target->groups == grouping::none)) {
    wanted.chosen.common.target = target;
  } else {
    throw CLI::ValidationError(
        "--to", fmt::format("'{}' is not one of: {}{}", name, wanted.is_folder ? folder_formats() : file_formats(),
                            layers != coding_names.end() ? "; it needs a model's folder" : ""));
  }
}

// Those that depend on the format.
void settle_options(request& wanted, const CLI::App& app, const std::string& rounding) {
  std::optional<layer_format>& layers = wanted.chosen.layers;
  settings& common = wanted.chosen.common;
  const std::string_view name = layers ? name_of(layers->codes) : common.target->name;
  common.stochastic = rounding.empty() ? name == "bf16" && !wanted.is_folder : rounding == "stochastic";
  require_of(app, "--rounding", !common.stochastic || name == "bf16" || name == "f16",
             "stochastic applies to bf16 and f16 only");
  require_of(app, "--seed", common.stochastic, "applies to stochastic rounding only");
  require_of(app, "--group-size", name == "int4" || name == "int2", "applies to int4 and int2 only");
  require_of(app, "--zero-points", name == "int4", "applies to int4 only");
  require_of(app, "--weights-only", name == "int8" || name == "fp8", "applies to int8 and fp8 only");
  for (const char* option : {"--importance", "--quantize-head"}) {
    require_of(app, option, layers.has_value(), "applies to formats with scales only");
  }
  if (!layers) return;
  layers->has_zero_points = app.count("--zero-points") != 0;
  layers->is_weights_only = app.count("--weights-only") != 0;
}

void add_folder_options(CLI::App& app, folder_settings& chosen) {
  const std::string heading = "For a folder";
  const auto set_importance = [&chosen](const std::string& path) { chosen.importance_path = path; };
  chosen.threads = std::max(1U, std::thread::hardware_concurrency());
  app.add_flag("--zero-points", "Give int4's groups zero points")->excludes("--compare")->group(heading);
  app.add_flag("--weights-only", "For int8 and fp8: a loader leaves the activations as floats")
      ->excludes("--compare")
      ->group(heading);
  app.add_option_function<std::string>("--importance", set_importance,
                                       "Search for scales, weighted by a file from examples/checkpoint/importance")
      ->type_name("FILE")
      ->group(heading);
  app.add_flag("--quantize-head", chosen.quantizes_head, "Also quantize the output head")->group(heading);
  add_number(app, "--threads", chosen.threads, 1U, "By default, one for each core")->group(heading);
}

request parse(CLI::App& app, int argc, const char* const* argv) {
  request wanted;
  settings& chosen = wanted.chosen.common;
  std::string input;
  std::string output;
  std::string target(chosen.target->name);
  std::string mode;

  const auto* model =
      app.add_option("model", input, "A model's folder, or a .safetensors file; without it, a small built-in model");
  auto* to =
      app.add_option("--to", target, fmt::format("For a folder: {}\nFor a file: {}", folder_formats(), file_formats()))
          ->type_name("FORMAT")
          ->capture_default_str();
  auto* out = app.add_option("-o,--out", output, "Write the result here: a new folder, or a file")->type_name("PATH");
  auto* rounding = app.add_option("--rounding", mode, "By default nearest, but stochastic for a file to bf16")
                       ->check(CLI::IsMember({"nearest", "stochastic"}));
  app.add_flag("--compare", wanted.compare, "Compare the size and error of all formats")->excludes(to, out, rounding);
  add_number<std::uint64_t>(app, "--seed", chosen.seed, 0, "The seed of stochastic rounding");
  add_number<std::int64_t>(app, "--group-size", chosen.group_size, 1, "For int4 and int2");
  app.add_option("--keep", chosen.keep, "Leave the tensors that match this shell pattern alone; may be repeated")
      ->type_name("PATTERN")
      ->allow_extra_args(false);
  app.add_flag("--saturate", chosen.saturate, "Clamp values that are too large for their new type");
  app.add_flag("--round-all", chosen.rounds_all, "Also convert the fp32 tensors of a 16-bit model");
  add_folder_options(app, wanted.chosen);
  app.parse(argc, argv);

  if (*model) wanted.input = input;
  if (*out) wanted.output = output;
  if (*out && output.empty()) throw CLI::ValidationError("--out", "the name is empty");
  std::error_code cause;
  wanted.is_folder = std::filesystem::is_directory(input, cause);
  chosen.is_shard = is_named_as_shard(std::filesystem::path(input).filename().string());
  for (const char* option : {"--zero-points", "--weights-only", "--importance", "--quantize-head", "--threads"}) {
    // Of a mistyped folder, it is more use to hear that it is not there.
    if (*model && cause && app.count(option) != 0) fail("cannot read '{}': {}", input, cause.message());
    require_of(app, option, wanted.is_folder, "applies to a model's folder only");
  }
  if (wanted.compare) return wanted;
  choose_format(wanted, target);
  settle_options(wanted, app, mode);
  return wanted;
}

// An exception would not do: the JSON library allocates in its destructors.
[[noreturn]] void report_no_memory() {
  unfinished::remove_now();
  std::fputs("error: out of memory; a model with very many tensors needs less when it is split into several files\n",
             stderr);
  std::_Exit(1);
}

}  // namespace

int run(int argc, const char* const* argv, std::ostream& out, progress_stream log) {
  CLI::App app("Rounds or quantizes a model: a folder into one that Transformers loads, or a single file.",
               "examples/run");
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
