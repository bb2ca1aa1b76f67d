#include "engine/cluster/identity.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <string_view>
#include <system_error>

#include "engine/cluster/failure.h"
#include "engine/cluster/roll_call.h"
#include "io/support/try.h"
#include "sluice/limits.h"

namespace sluice::cluster {
namespace {

// It is written in place, so as to keep its inode, and a device writes one sector whole.
constexpr std::size_t kIdentityBytes = 512;
constexpr std::size_t kMaxStartTokens = 32;

std::unexpected<Error> file_failure(std::string_view action, const std::filesystem::path& path,
                                    int number = errno) {
  ErrorCode code = ErrorCode::kIo;
  if (number == EACCES || number == EPERM) code = ErrorCode::kPermissionDenied;
  if (number == ENOSPC || number == EDQUOT) code = ErrorCode::kDiskFull;
  if (number == EROFS) code = ErrorCode::kReadOnly;
  return std::unexpected(Error{code,
                               "cannot " + std::string(action) + ' ' + in_quotes(path.native()) +
                                   ": " + std::generic_category().message(number),
                               number});
}

Result<> flush_directory(const std::filesystem::path& path) {
  const io::Descriptor directory(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.valid() || ::fsync(directory.number()) != 0) return file_failure("flush", path);
  return {};
}

Result<> check_name_is_free(Etcd& etcd, const std::string& node, const NodeRecord& holder) {
  const RollAnswers answers = SLUICE_TRY(call_roll(etcd, {node}));
  if (!answers.contains(node)) return {};
  return failure(ErrorCode::kInUse, "the node " + in_quotes(node) + " is running at " +
                                        in_quotes(holder.peer_address) +
                                        "; stop it, or give this one another name");
}

}  // namespace

Result<Identity> Identity::lock(const ClusterOptions& options) {
  std::error_code error;
  const bool is_new = std::filesystem::create_directories(options.directory, error);
  if (error) return file_failure("make", options.directory, error.value());
  if (is_new) SLUICE_TRY(flush_directory(options.directory / ".."));

  const std::filesystem::path path = options.directory / ".node";
  io::Descriptor file(::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (!file.valid()) return file_failure("open", path);
  if (::flock(file.number(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK) return file_failure("lock", path);
    return failure(ErrorCode::kInUse, "another node is running in " +
                                          in_quotes(options.directory.native()) +
                                          "; give each node a directory of its own");
  }
  Identity identity(path, std::move(file));
  SLUICE_TRY(identity.load(options));
  return identity;
}

Result<> Identity::load(const ClusterOptions& options) {
  struct statx status{};
  if (::statx(file_.number(), "", AT_EMPTY_PATH, STATX_INO | STATX_BTIME, &status) != 0) {
    return file_failure("examine", path_);
  }
  Birth birth{.inode = status.stx_ino};
  if ((status.stx_mask & STATX_BTIME) != 0) {
    birth.time_ns = static_cast<std::uint64_t>(status.stx_btime.tv_sec) * 1'000'000'000 +
                    status.stx_btime.tv_nsec;
  }

  std::string bytes(kIdentityBytes, '\0');
  if (::pread(file_.number(), bytes.data(), bytes.size(), 0) < 0)
    return file_failure("read", path_);
  // It needs no checksum: whatever is wrong in it disagrees with etcd, and costs an incarnation.
  std::optional<Stored> found = decode_record<Stored>(bytes);
  if (found && (found->cluster != options.etcd.cluster || found->node != options.node)) {
    return failure(ErrorCode::kInvalidArgument,
                   in_quotes(options.directory.native()) + " belongs to the node " +
                       in_quotes(found->node) + " of the cluster " + in_quotes(found->cluster) +
                       "; use those names, or another directory");
  }
  const bool has_joined = found && found->has_joined;
  stored_ = found && found->birth == birth ? *std::move(found)
                                           : Stored{.cluster = options.etcd.cluster,
                                                    .node = options.node,
                                                    .birth = birth,
                                                    .has_joined = has_joined};
  return {};
}

Result<> Identity::save() const {
  std::string bytes = encode_record(stored_);
  bytes.resize(kIdentityBytes);
  const ssize_t written = ::pwrite(file_.number(), bytes.data(), bytes.size(), 0);
  if (written != std::ssize(bytes))
    return file_failure("write", path_, written < 0 ? errno : ENOSPC);
  if (::fsync(file_.number()) != 0) return file_failure("flush", path_);
  return flush_directory(path_.parent_path());
}

bool Identity::continues(const NodeRecord& record) const {
  return record.incarnation == stored_.incarnation &&
         std::ranges::count(stored_.start_tokens, record.start_token) > 0;
}

Result<> Identity::join(Etcd& etcd, const ClusterOptions& options) {
  SLUICE_TRY(
      carry_out(etcd, [&](const Catalog& catalog) { return plan_join(etcd, options, catalog); }));
  // Only now, so that a first start that is cut short can be repeated. No replica is made before.
  if (std::exchange(stored_.has_joined, true)) return {};
  return save();
}

Result<Plan> Identity::plan_join(Etcd& etcd, const ClusterOptions& options,
                                 const Catalog& catalog) {
  const auto found = catalog.nodes.find(options.node);
  const bool is_known = found != catalog.nodes.end();
  // Its replicas may be of streams that were deleted, and restored since under the same ids.
  if (!is_known && stored_.has_joined) {
    return failure(
        ErrorCode::kConflict,
        "etcd no longer knows the node " + in_quotes(options.node) +
            "; if it was forgotten, empty " + in_quotes(options.directory.native()) +
            " to join anew, but if etcd is another or has lost its data, keep those files");
  }
  if (!is_known && catalog.nodes.size() >= limits::kMaxClusterNodes) {
    return failure(ErrorCode::kLimitExceeded, "the cluster has " +
                                                  std::to_string(catalog.nodes.size()) +
                                                  " nodes, which is the limit; forget one first");
  }
  auto [record, revision] = is_known ? found->second : Revised<NodeRecord>{};
  const bool is_same = is_known && continues(record);
  // A clone of a whole disk has the same file, but another address.
  if (is_known && (!is_same || record.peer_address != options.peer_address)) {
    SLUICE_TRY(check_name_is_free(etcd, options.node, record));
  }

  std::vector<std::uint64_t>& tokens = stored_.start_tokens;
  if (is_same) {
    // Those before etcd's own can no longer get there.
    tokens.erase(tokens.begin(), std::ranges::find(tokens, record.start_token));
    if (tokens.size() >= kMaxStartTokens) tokens.erase(tokens.begin() + 1);
  } else {
    tokens.clear();
    stored_.incarnation = random_id();
    has_replaced_another_ = is_known;
  }
  tokens.push_back(random_id());
  SLUICE_TRY(save());

  record = {options.peer_address, options.labels, incarnation(), start_token(), record.is_drained};
  Transaction swap{.conditions = {{node_key(options.node), revision}},
                   .puts = {{node_key(options.node), encode_record(record)}}};
  if (!is_known) {
    swap.conditions.push_back({std::string(kRosterKey), catalog.roster_revision});
    swap.puts.push_back({std::string(kRosterKey), options.node});
  }
  return Plan{std::move(swap)};
}

}  // namespace sluice::cluster
