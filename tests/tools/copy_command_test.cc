// `copy` in the real binary: the keys of compacted streams, and the order of keyless records.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "tests/tools/process.h"

namespace sluice::cli::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

class Copying : public testing::Test {
 protected:
  using Arguments = std::vector<std::string>;

  static Finished call(Arguments arguments, std::string_view input = {}, int status = 0) {
    Finished run = run_sluice(std::move(arguments), input);
    EXPECT_EQ(run.status, status) << run.err;
    return run;
  }
  // Returns what it said.
  std::string copy(Arguments flags = {}, int status = 0) const {
    flags.insert(flags.begin(), {"copy", source, destination});
    return call(std::move(flags), {}, status).err;
  }
  void make_compacted_source(Arguments flags = {}) const {
    flags.insert(flags.begin(), {"create", source, "--compact", "--tombstone-grace", "0s"});
    call(std::move(flags));
    call({"append", source, "--key", "id", "--tag", "at"},
         R"({"id":1,"at":"eu"} {"id":2,"at":"eu"} {"id":3,"at":"eu"} {"id":4,"at":"us"})");
  }
  void delete_first_key() const { call({"append", source, "--tombstones"}, R"({"id":1})"); }
  std::vector<std::string> live_records() const {
    call({"compact", destination});
    return lines_of(call({"read", destination}).out);
  }

  Scratch scratch;
  std::string source = scratch.path("source");
  std::string destination = scratch.path("destination");
};

TEST_F(Copying, ACopyEqualsTheFilterOverTheLiveKeys) {
  for (const Arguments& filter : {Arguments{"--tag", "at:eu"}, Arguments{"--where", "at = 'eu'"}}) {
    source += "-next";
    destination += "-next";
    make_compacted_source();
    call({"create", destination, "--compact"});
    copy(filter);
    delete_first_key();
    call({"append", source}, R"({"id":2,"at":"us"} {"id":4,"at":"eu"} {"id":5,"at":"us"})");
    copy(filter);
    EXPECT_THAT(call({"read", destination, "--format", "json"}).out,
                AllOf(Not(HasSubstr("us\"")), Not(HasSubstr(R"("key":"5")"))));
    EXPECT_THAT(live_records(), ElementsAre(R"({"id":3,"at":"eu"})", R"({"id":4,"at":"eu"})"));
  }
}

TEST_F(Copying, ADestinationThatItMakesDropsKeysAsTheSourceDoes) {
  make_compacted_source({"--max-age", "1d"});
  copy();
  delete_first_key();
  copy();
  EXPECT_THAT(live_records(), AllOf(testing::SizeIs(3), testing::Each(Not(HasSubstr(":1,")))));
  EXPECT_THAT(call({"info", destination, "--json"}).out,
              AllOf(HasSubstr(R"("compact":true)"), HasSubstr(R"("max_age_seconds":86400)")));
}

TEST_F(Copying, ADestinationThatItMakesIsAsPrivateAsTheSource) {
  namespace fs = std::filesystem;
  call({"append", source}, "{}");
  fs::permissions(source, fs::perms::owner_all);
  copy();
  EXPECT_EQ(fs::status(destination).permissions() & fs::perms::all, fs::perms::owner_all);
}

TEST_F(Copying, WhatWouldKeepDeletedKeysIsRefused) {
  make_compacted_source();
  EXPECT_THAT(copy({"--key", "at"}, 2), AllOf(HasSubstr("live on"), HasSubstr("--history")));
  EXPECT_THAT(copy({"--since", "1h"}, 2), HasSubstr("live on"));
  EXPECT_FALSE(std::filesystem::exists(destination));
  call({"create", destination});
  EXPECT_THAT(copy({}, 2), AllOf(HasSubstr("not compacted"), HasSubstr("--history")));
  EXPECT_EQ(call({"read", destination}).out, "");
}

TEST_F(Copying, ACopyBehindALostTombstoneStopsUntilItMayPrune) {
  for (const bool trimmed : {false, true}) {
    source += "-next";
    destination += "-next";
    make_compacted_source();
    call({"create", destination, "--compact"});
    copy();
    delete_first_key();
    call({"append", source}, R"({"id":2} {"id":3} {"id":4})");
    call(trimmed ? Arguments{"trim", source, "--before", "5"} : Arguments{"compact", source});
    for (int run = 0; run < 2; ++run) {
      EXPECT_THAT(copy({}, 1), AllOf(HasSubstr("such as '1'"), HasSubstr("--prune")));
    }
    EXPECT_THAT(copy({"--prune"}),
                AllOf(HasSubstr("deleted 1 of its keys"), Not(HasSubstr("may have been deleted"))));
    copy();
    EXPECT_THAT(live_records(), ElementsAre(R"({"id":2})", R"({"id":3})", R"({"id":4})"));
  }
}

TEST_F(Copying, PruningDeletesTheKeysOfASourceThatWasMadeAgain) {
  make_compacted_source();
  copy();
  call({"delete", source});
  call({"create", source, "--compact"});
  call({"append", source, "--key", "id", "--tag", "at"}, R"({"id":2})");
  copy({"--prune"});
  EXPECT_THAT(live_records(), ElementsAre(R"({"id":2})"));
}

TEST_F(Copying, TwoCopiesOfTheSameKeysAreRefused) {
  make_compacted_source();
  copy({"--tag", "at:eu"});
  EXPECT_THAT(copy({"--name", "other", "--tag", "at:us"}, 2), HasSubstr("undo each other"));
}

TEST_F(Copying, AHistoryKeepsEveryChange) {
  make_compacted_source();
  delete_first_key();
  EXPECT_THAT(copy({"--history"}), HasSubstr("copied 5 records"));
  call({"compact", destination});
  EXPECT_EQ(call({"read", destination, "--format", "json"}).out,
            call({"read", source, "--format", "json"}).out);
}

TEST_F(Copying, ATombstoneDeletesNoOtherRecordInACopyWithANewKey) {
  call({"append", source, "--key", "id"},
       R"({"id":1,"owner":2} {"id":2,"owner":1} {"id":3,"owner":4})");
  call({"append", source, "--tombstones"}, R"({"id":3,"owner":4})");
  call({"create", destination, "--compact"});
  copy({"--key", "owner"});
  delete_first_key();
  EXPECT_THAT(copy({"--key", "owner"}, 1), AllOf(HasSubstr("offset 4"), HasSubstr("live on")));
  EXPECT_THAT(live_records(), ElementsAre(R"({"id":1,"owner":2})", R"({"id":2,"owner":1})"));

  destination = scratch.path("plain");
  EXPECT_THAT(copy({"--key", "owner"}, 1), AllOf(HasSubstr("offset 4"), HasSubstr("@tombstone")));
  destination = scratch.path("without-deletions");
  EXPECT_THAT(copy({"--key", "owner", "--where", "NOT @tombstone"}), HasSubstr("copied 3 records"));
  destination = scratch.path("same-key");
  EXPECT_THAT(copy({"--key", "id"}),
              AllOf(HasSubstr("copied 5 records"), Not(HasSubstr("tombstone"))));
}

TEST_F(Copying, KeylessRecordsAreNotScatteredUnasked) {
  call({"append", source}, R"({"n":1} {"n":2} {"n":3})");
  call({"create", destination, "--partitions", "2"});
  EXPECT_THAT(copy({}, 1), AllOf(HasSubstr("--key"), HasSubstr("--spread-keyless")));
  EXPECT_EQ(call({"read", destination}).out, "");
  EXPECT_THAT(copy({"--key", "n"}), HasSubstr("copied 3 records"));

  destination = scratch.path("spread");
  call({"create", destination, "--partitions", "2"});
  EXPECT_THAT(copy({"--spread-keyless"}), HasSubstr("copied 3 records"));
}

TEST_F(Copying, AnotherStartIsRefusedInsteadOfIgnored) {
  call({"append", source}, R"({"n":1} {"n":2} {"n":3})");
  copy({"--from", "2"});
  copy({"--from", "2"});
  copy();
  EXPECT_THAT(copy({"--from", "first"}, 2), HasSubstr("another start"));
}

}  // namespace
}  // namespace sluice::cli::test
