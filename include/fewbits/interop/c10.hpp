// The narrow floats of PyTorch and ExecuTorch as element types. Those that the installed c10 lacks are left out.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include "../types.hpp"

#define FEWBITS_STORED_AS(foreign, ours)         \
  template <>                                    \
  struct fewbits::storage_traits<c10::foreign> { \
    using type = fewbits::ours;                  \
  }

FEWBITS_STORED_AS(BFloat16, bf16);
FEWBITS_STORED_AS(Half, f16);

#if __has_include(<c10/util/Float8_e4m3fn.h>)
#include <c10/util/Float8_e4m3fn.h>
FEWBITS_STORED_AS(Float8_e4m3fn, e4m3fn);
#endif

#if __has_include(<c10/util/Float8_e5m2.h>)
#include <c10/util/Float8_e5m2.h>
FEWBITS_STORED_AS(Float8_e5m2, e5m2);
#endif

#if __has_include(<c10/util/Float8_e4m3fnuz.h>)
#include <c10/util/Float8_e4m3fnuz.h>
FEWBITS_STORED_AS(Float8_e4m3fnuz, e4m3fnuz);
#endif

#if __has_include(<c10/util/Float8_e5m2fnuz.h>)
#include <c10/util/Float8_e5m2fnuz.h>
FEWBITS_STORED_AS(Float8_e5m2fnuz, e5m2fnuz);
#endif

#if __has_include(<c10/util/Float8_e8m0fnu.h>)
#include <c10/util/Float8_e8m0fnu.h>
FEWBITS_STORED_AS(Float8_e8m0fnu, e8m0fnu);
#endif

#if __has_include(<c10/util/Float4_e2m1fn_x2.h>)
#include <c10/util/Float4_e2m1fn_x2.h>
FEWBITS_STORED_AS(Float4_e2m1fn_x2, e2m1x2);
#endif

#undef FEWBITS_STORED_AS
