// A host in C++98.
#include <sluice/c.h>

#include <cstdio>

#if defined(EXPECTED_STANDARD) && __cplusplus != EXPECTED_STANDARD
#error "linking sluice::c changed this program's language standard"
#endif

int main() { return std::puts(sluice_version()) < 0 ? 1 : 0; }
