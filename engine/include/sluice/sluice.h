// Everything that a host needs. Start at Engine.
#pragma once

// IWYU pragma: begin_exports
#include "sluice/batch.h"
#include "sluice/consumer.h"
#include "sluice/copier.h"
#include "sluice/engine.h"
#include "sluice/error.h"
#include "sluice/limits.h"
#include "sluice/metrics.h"
#include "sluice/positions.h"
#include "sluice/producer.h"
#include "sluice/reader.h"
#include "sluice/record.h"
#include "sluice/stream.h"
// IWYU pragma: end_exports
