// Everything that a host needs. Start at Engine.
//
// Unless a call says otherwise:
// - It borrows its arguments only until it returns.
// - If it returns a Result, it throws nothing, and can fail with kIo, kPermissionDenied, kDamaged
//   or kNoResources besides the codes that it names. Others throw only std::bad_alloc, if they
//   copy.
// - If it can wait for the disk, it fails with kInCallback in a ConfirmCallback.
// Handles may be destroyed in any order. One that was moved from may only be destroyed or assigned.
// Structs gain members at their ends and enums gain values, so initialize by name.
#pragma once

// IWYU pragma: begin_exports
#include "sluice/arrow.h"
#include "sluice/batch.h"
#include "sluice/consumer.h"
#include "sluice/copier.h"
#include "sluice/engine.h"
#include "sluice/error.h"
#include "sluice/expression.h"
#include "sluice/fields.h"
#include "sluice/limits.h"
#include "sluice/metrics.h"
#include "sluice/object_store.h"
#include "sluice/positions.h"
#include "sluice/producer.h"
#include "sluice/reader.h"
#include "sluice/record.h"
#include "sluice/replica.h"
#include "sluice/stream.h"
#include "sluice/survey.h"
// IWYU pragma: end_exports
