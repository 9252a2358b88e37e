// The core operations. Included by name, so that other files do not parse them: ggml.hpp, weights.hpp,
// compensation.hpp, swizzle.hpp, runtime.hpp, and the adapters in interop/.
#pragma once

#include "any_view.hpp"
#include "convert.hpp"
#include "deferred.hpp"
#include "draws.hpp"
#include "error_report.hpp"
#include "limits.hpp"
#include "narrow.hpp"
#include "qparams.hpp"
#include "quantize.hpp"
#include "ranges.hpp"
#include "reference/reference.hpp"
#include "repack.hpp"
#include "requantize.hpp"
#include "shard.hpp"
#include "update.hpp"
#include "value.hpp"
#include "version.hpp"
