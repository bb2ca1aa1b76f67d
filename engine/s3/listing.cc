#include "engine/s3/listing.h"

#include <functional>
#include <optional>
#include <set>
#include <utility>

#include "engine/s3/text.h"
#include "io/support/try.h"

namespace sluice::s3 {
namespace {

// Keys are asked for encoded, since XML cannot hold them all. Not every store obeys.
std::string key_text(pugi::xml_node page, const char* text) {
  return std::string_view(page.child_value("EncodingType")) == "url" ? url_decoded(text) : text;
}

// Empty if the entry is not under the task's prefix, or only marks the location as a folder.
std::optional<std::string> relative_key(const Client& client, const Task& task,
                                        pugi::xml_node entry) {
  const std::string key = key_text(entry.parent(), entry.child_value("Key"));
  const std::string& base = client.location().prefix;
  if (key == base || !key.starts_with(base + std::string(task.key))) return std::nullopt;
  return key.substr(base.size());
}

// Takes a page's entries, and sets what the query for the next page needs.
using TakePage = std::function<Result<>(pugi::xml_node page, Query& query)>;

Result<> read_pages(Client& client, const Task& task, std::string_view root, Query query,
                    const TakePage& take_page, const std::stop_token& stop) {
  query["encoding-type"] = "url";
  Request request{.to_bucket = true, .query = std::move(query), .root = root};
  std::set<Query> asked;
  while (asked.insert(request.query).second) {
    const Answer answer = SLUICE_TRY(client.send(task, request, stop));
    const pugi::xml_node page = answer.document.document_element();
    SLUICE_TRY(take_page(page, request.query));
    if (!page.child("IsTruncated").text().as_bool()) return {};
  }
  return std::unexpected(client.error(task, diagnose_nonsense("the list's pages do not advance")));
}

}  // namespace

Result<std::vector<ObjectStore::Object>> list_objects(Client& client, std::string_view prefix,
                                                      const std::stop_token& stop) {
  const Task task{"list", prefix};
  std::vector<ObjectStore::Object> objects;
  const auto take_page = [&](pugi::xml_node page, Query& query) -> Result<> {
    for (const pugi::xml_node entry : page.children("Contents")) {
      const auto size_bytes = whole_number(entry.child_value("Size"));
      if (!size_bytes) {
        return std::unexpected(client.error(task, diagnose_nonsense("an object has no size")));
      }
      if (auto key = relative_key(client, task, entry)) {
        objects.push_back({std::move(*key), *size_bytes});
      }
    }
    if (const std::string token = page.child_value("NextContinuationToken"); !token.empty()) {
      query["continuation-token"] = token;
    }
    return {};
  };
  const Query query{{"list-type", "2"}, {"prefix", client.location().prefix + std::string(prefix)}};
  SLUICE_TRY(read_pages(client, task, "ListBucketResult", query, take_page, stop));
  return objects;
}

Result<std::vector<UnfinishedUpload>> list_uploads(Client& client, std::string_view prefix,
                                                   const std::stop_token& stop) {
  constexpr std::string_view kRoot = "ListMultipartUploadsResult";
  const Task task{"list the unfinished uploads of", prefix};
  std::vector<UnfinishedUpload> uploads;
  std::set<std::pair<std::string, std::string>> seen;
  const auto take_page = [&](pugi::xml_node page, Query& query) -> Result<> {
    for (const pugi::xml_node entry : page.children("Upload")) {
      const std::optional<std::string> key = relative_key(client, task, entry);
      const std::string id = entry.child_value("UploadId");
      // With no id, an abort could pass for the removal of the object.
      if (key && !id.empty() && seen.emplace(*key, id).second) uploads.push_back({*key, id});
    }
    query["key-marker"] = key_text(page, page.child_value("NextKeyMarker"));
    query["upload-id-marker"] = page.child_value("NextUploadIdMarker");
    return {};
  };
  const std::string full_prefix = client.location().prefix + std::string(prefix);
  SLUICE_TRY(
      read_pages(client, task, kRoot, {{"prefix", full_prefix}, {"uploads", ""}}, take_page, stop));

  // MinIO takes a prefix for a whole key, but lists the whole bucket's uploads when given none.
  // A gateway can hide which server this is, so each one but Amazon's is asked, if it allows that.
  if (!full_prefix.empty() && !client.options().endpoint.empty()) {
    const Result<> all = read_pages(client, task, kRoot, {{"uploads", ""}}, take_page, stop);
    if (!all && all.error().code != ErrorCode::kPermissionDenied) {
      return std::unexpected(all.error());
    }
  }
  return uploads;
}

}  // namespace sluice::s3
