#pragma once

namespace sluice::cli {

enum class InputFormat { kJson, kLines };

}  // namespace sluice::cli
