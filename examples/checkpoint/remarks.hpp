// Why a tensor is not simply converted, and how the table says so.
#pragma once

#include <string_view>

namespace checkpoint {

enum class remark { none, decoded, unscaled, undecoded, lone_parameter, scale_missing, wide_on_purpose };

struct remark_text {
  std::string_view label;
  std::string_view meaning;
  bool leaves_untouched;
};

constexpr remark_text text_of(remark note) {
  switch (note) {
    case remark::decoded:
      return {"decoded", "another tool's codes times their scales; a quantization_config for them no longer applies",
              false};
    case remark::unscaled:
      return {"unscaled", "fp8 with no scale in this file, read as plain numbers; if it has one elsewhere, --keep it",
              false};
    case remark::undecoded:
      return {"quantized", "another tool's codes and their parameters, left untouched together", true};
    case remark::lone_parameter:
      return {"scale", "a quantizer's parameter for activations or for a weight in another file, left untouched", true};
    case remark::scale_missing:
      return {"no scale", "fp8 codes whose scale may be in another file, left untouched", true};
    case remark::wide_on_purpose:
      return {"fp32", "fp32 in a 16-bit model, which usually needs its precision; --round-all converts it", false};
    case remark::none: break;
  }
  return {};
}

}  // namespace checkpoint
