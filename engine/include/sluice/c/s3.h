// The object store for s3:// URLs, for C. It is in libsluice-s3, and so not a part of sluice/c.h.
#pragma once

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this is C.
#ifdef __cplusplus
extern "C" {
#endif

struct sluice_stores;

// Opens s3:// URLs with the AWS CLI's variables and profile files. Never null, and never freed.
const struct sluice_stores* sluice_s3_stores(void);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)
