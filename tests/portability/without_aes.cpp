// Linked with --wrap=getauxval, this hides AArch64's AES instructions, which every CPU in qemu has.
#include <sys/auxv.h>

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker chooses these names.
extern "C" unsigned long __real_getauxval(unsigned long type);

extern "C" unsigned long __wrap_getauxval(unsigned long type) {
  constexpr unsigned long aes = 1U << 3;
  return __real_getauxval(type) & (type == AT_HWCAP ? ~aes : ~0UL);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)
