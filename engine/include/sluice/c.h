// Sluice for C99, older C++, and any language that can call C. Include this file, and read the
// calls in the files that it includes. Start at sluice_engine_start, in c/stream.h.
//
// Errors. A call that can fail returns NULL, or a sluice_error for the caller to free. It then sets
// the pointer that it would have returned to NULL. Beside the codes that each call names, any can
// give SLUICE_INVALID_ARGUMENT (as for a NULL that is not allowed) and SLUICE_NO_RESOURCES, and any
// that touches files the codes for that. No exception leaves a call.
//
// Ownership. Arguments are borrowed only until the call returns. What a call returns through a
// pointer to a pointer is the caller's, to give to its _free function once; those accept NULL.
// Everything may be freed in any order. Nothing may be used in a forked child.
//
// Structs. One that begins with `struct_size` is the caller's to make: fill it with zeros, set that
// to its sizeof, and set what is wanted. Zero is each field's default, and NULL stands for options
// that are all default. Later releases add fields only at the end of these structs and of those
// that have a _free function, and change no other, so a program need not be built again.
//
// Threads. Each handle's section says who may call it. No handle is tied to a thread, and none may
// be freed during another call on it. Results never change, so any thread may read them.
// Times are nanoseconds since the Unix epoch.
#pragma once

// IWYU pragma: begin_exports
#include "c/admin.h"
#include "c/arrow.h"
#include "c/common.h"
#include "c/consumer.h"
#include "c/copier.h"
#include "c/producer.h"
#include "c/reader.h"
#include "c/stream.h"
#include "c/survey.h"
// IWYU pragma: end_exports
