#include "daemon/control/live_policy.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "daemon/config/config_file.h"
#include "tests/support/files.h"

namespace wharf::daemon {
namespace {

using testing::HasSubstr;

constexpr const char* kFile = "[policy.qos.classes.gold]\ndscp = 37\nservice_level = 1\n";
constexpr const char* kDscp = "qos.classes.gold.dscp";

v1::Policy FilePolicy(const std::string& toml) { return ParseConfig(toml, "f").value().policy(); }

class LivePolicyTest : public testing::Test {
 protected:
  LivePolicyTest() { EXPECT_EQ(Restart(kFile), "OK"); }

  std::string Restart(const std::string& toml) {
    auto opened = LivePolicy::Open(
        state_.path(), FilePolicy(toml),
        {.in_use = [this] { return in_use_; },
         .publish = [this](const v1::Policy& policy, uint64_t) { published_.push_back(policy); }});
    std::string result = opened.status().ToString();
    live_ = std::move(opened).value_or(nullptr);
    return result;
  }

  // Takes a ChangePolicyRequest in text format.
  std::string Change(const std::string& text) {
    v1::ChangePolicyRequest request;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &request));
    return live_->Change(request).status().ToString();
  }

  std::string Set(const std::string& key, const std::string& value, const std::string& more = "") {
    return Change("edit { set { key: '" + key + "' value: '" + value + "' } } " + more);
  }

  std::string Unset(const std::string& key) { return Change("edit { unset: '" + key + "' }"); }

  // The value and its origin.
  std::string Shown(const std::string& key) const {
    const v1::PolicyState state = live_->Get();
    for (const v1::Setting& setting : state.settings()) {
      if (setting.key() == key) {
        return setting.value() + " " + v1::Setting::Origin_Name(setting.origin());
      }
    }
    return "unset";
  }

  const test::TempDir state_;
  std::set<Key> in_use_;
  std::vector<v1::Policy> published_;
  std::unique_ptr<LivePolicy> live_;
};

TEST_F(LivePolicyTest, ChangeIsPublishedWithTheDefaultsUnderANewRevision) {
  ASSERT_EQ(Set(kDscp, "46"), "OK");
  ASSERT_EQ(published_.size(), 1);
  EXPECT_EQ(published_[0].qos().classes().at("gold").dscp(), 46);
  EXPECT_EQ(published_[0].peer().timeout().seconds(), 10);
  EXPECT_EQ(live_->Get().revision(), 2);
  EXPECT_EQ(Shown(kDscp), "46 ORIGIN_LIVE");
  EXPECT_EQ(Shown("qos.classes.gold.service_level"), "1 ORIGIN_FILE");
  EXPECT_EQ(Shown("peer.timeout"), "10s ORIGIN_DEFAULT");
}

TEST_F(LivePolicyTest, RepeatedChangeMakesNoRevision) {
  ASSERT_EQ(Set("peer.timeout", "3s"), "OK");
  ASSERT_EQ(Set("policy.peer.timeout", "3000ms"), "OK");
  EXPECT_EQ(live_->Get().revision(), 2);
  EXPECT_EQ(published_.size(), 1);
}

TEST_F(LivePolicyTest, RefusedOrTrialChangeLeavesNoTrace) {
  EXPECT_THAT(Change(R"(edit { set { key: "peer.timeout" value: "3s" }
                               set { key: "qos.classes.new.dscp" value: "106" } })"),
              HasSubstr("qos.classes.new.dscp: 106 is out of range"));
  EXPECT_THAT(Set("peer.timeuot", "3s"), HasSubstr("did you mean \"timeout\""));
  EXPECT_THAT(Set("peer.timeout", "5"), HasSubstr("needs a unit"));
  EXPECT_THAT(Set("qos.classes.gold", "46"), HasSubstr("set the keys under it"));
  EXPECT_THAT(Set("node.listen", "lo"), HasSubstr("restart"));
  EXPECT_THAT(Set(kDscp, "46", "expected_revision: 7"), HasSubstr("ABORTED"));
  EXPECT_THAT(Change(""), HasSubstr("names no change"));
  EXPECT_THAT(Set(kDscp, "64", "validate_only: true"), HasSubstr("out of range"));
  EXPECT_EQ(Set(kDscp, "46", "validate_only: true"), "OK");

  EXPECT_TRUE(published_.empty());
  EXPECT_TRUE(live_->Get().overrides().empty());
  EXPECT_EQ(Set(kDscp, "46", "expected_revision: 1"), "OK");
}

TEST_F(LivePolicyTest, ChangeThatCannotBeStoredIsNotMade) {
  std::filesystem::remove_all(state_.path());
  EXPECT_THAT(Set(kDscp, "46"), HasSubstr("the policy is unchanged"));
  EXPECT_EQ(Shown(kDscp), "37 ORIGIN_FILE");
  EXPECT_TRUE(published_.empty());
}

TEST_F(LivePolicyTest, UpdateTouchesOnlyWhatTheMaskNames) {
  const std::string policy = R"(policy { peer { timeout { seconds: 3 } }
                                         qos { classes { key: "gold" value { dscp: 0 } } } })";
  const auto update = [&](const std::string& path) {
    return Change("update { " + policy + " update_mask { paths: '" + path + "' } }");
  };
  ASSERT_EQ(update(kDscp), "OK");
  EXPECT_EQ(Shown(kDscp), "0 ORIGIN_LIVE");
  EXPECT_EQ(Shown("qos.classes.gold.service_level"), "1 ORIGIN_FILE");
  EXPECT_EQ(Shown("peer.timeout"), "10s ORIGIN_DEFAULT");

  ASSERT_EQ(update("*"), "OK");
  EXPECT_EQ(Shown("qos.classes.gold.service_level"), "unset");
  EXPECT_EQ(Shown("peer.timeout"), "3s ORIGIN_LIVE");

  EXPECT_THAT(update("pear"), HasSubstr("did you mean \"peer\""));
  EXPECT_THAT(Change("update { " + policy + " }"), HasSubstr("update_mask is empty"));
}

TEST_F(LivePolicyTest, UnsetReturnsToTheFileOrTheDefault) {
  ASSERT_EQ(Set(kDscp, "46"), "OK");
  ASSERT_EQ(Set("qos.classes.bulk.dscp", "8"), "OK");
  ASSERT_EQ(Unset(kDscp), "OK");
  ASSERT_EQ(Unset("qos.classes.bulk.dscp"), "OK");
  EXPECT_EQ(Shown(kDscp), "37 ORIGIN_FILE");
  EXPECT_EQ(Shown("qos.classes.bulk"), "{} ORIGIN_DEFAULT");
  EXPECT_TRUE(live_->Get().overrides().empty());
}

TEST_F(LivePolicyTest, ClassInUseCannotBeDeletedByAnyRoute) {
  in_use_ = {Key{"qos", "classes", "gold"}};
  EXPECT_THAT(Unset("qos.classes.gold"), HasSubstr("FAILED_PRECONDITION: qos.classes.gold"));
  EXPECT_THAT(Change("apply { toml: '' }"), HasSubstr("in use"));
  EXPECT_THAT(live_->Reload(FilePolicy("")).ToString(), HasSubstr("in use"));
  EXPECT_EQ(Shown(kDscp), "37 ORIGIN_FILE");

  in_use_.clear();
  ASSERT_EQ(Unset("qos.classes.gold"), "OK");
  ASSERT_EQ(Restart(kFile), "OK");
  EXPECT_EQ(Shown("qos.classes.gold"), "unset");
  EXPECT_THAT(Unset("qos.classes.gold"), HasSubstr("no such class"));
  EXPECT_THAT(Unset("qos.classes.bulk"), HasSubstr("built in"));
}

TEST_F(LivePolicyTest, LiveValueLastsUntilItsKeyChangesInTheFile) {
  ASSERT_EQ(Set(kDscp, "46"), "OK");
  ASSERT_EQ(Set("peer.timeout", "3s"), "OK");
  ASSERT_EQ(Restart(kFile), "OK");
  EXPECT_EQ(Shown(kDscp), "46 ORIGIN_LIVE");
  EXPECT_EQ(live_->Get().revision(), 3);

  ASSERT_EQ(Restart("policy.qos.classes.gold.dscp = 38"), "OK");
  EXPECT_EQ(Shown(kDscp), "38 ORIGIN_FILE");
  EXPECT_EQ(Shown("qos.classes.gold.service_level"), "unset");
  EXPECT_EQ(Shown("peer.timeout"), "3s ORIGIN_LIVE");

  ASSERT_TRUE(live_->Reload(FilePolicy("policy.peer.timeout = '10s'")).ok());
  EXPECT_EQ(Shown("peer.timeout"), "10s ORIGIN_FILE");
  EXPECT_FALSE(published_.back().qos().classes().contains("gold"));
}

TEST_F(LivePolicyTest, AnEntryThatLeavesTheFileTakesItsLiveValuesWithIt) {
  ASSERT_EQ(Restart("policy.tenants.a.classes = ['default']"), "OK");
  ASSERT_EQ(Set("tenants.a.users", "4242"), "OK");
  ASSERT_EQ(Restart(""), "OK");
  EXPECT_EQ(Shown("tenants.a.users"), "unset");
}

TEST_F(LivePolicyTest, AFileThatConflictsWithALiveValueLeavesTheLastPolicyInForce) {
  ASSERT_EQ(Set("tenants.a.default_class", "gold"), "OK");
  ASSERT_EQ(Restart(""), "OK");
  EXPECT_EQ(Shown("tenants.a.default_class"), "gold ORIGIN_LIVE");
  EXPECT_THAT(live_->Reload(FilePolicy("")).ToString(),
              HasSubstr("policy.json (tenants.a.default_class: there is no class"));
  ASSERT_EQ(Unset("tenants.a.default_class"), "OK");
  ASSERT_TRUE(live_->Reload(FilePolicy("")).ok());
  EXPECT_EQ(Shown(kDscp), "unset");
}

TEST_F(LivePolicyTest, RollbackReachesAsFarAsTheHistory) {
  EXPECT_THAT(Change("rollback {}"), HasSubstr("no such revision"));
  for (int revision = 2; revision <= 40; ++revision) {
    ASSERT_EQ(Set(kDscp, std::to_string(revision)), "OK");
  }
  EXPECT_THAT(Change("rollback { revision: 8 }"), HasSubstr("holds 9 to 40"));
  ASSERT_EQ(Change("rollback { revision: 9 }"), "OK");
  EXPECT_EQ(Shown(kDscp), "9 ORIGIN_LIVE");
  ASSERT_EQ(Change("rollback {}"), "OK");

  const v1::PolicyRevision last = *live_->History().revisions().rbegin();
  EXPECT_EQ(last.revision(), 42);
  EXPECT_EQ(last.cause(), "rollback");
  ASSERT_EQ(last.differences_size(), 1);
  EXPECT_EQ(last.differences(0).before(), "9");
  EXPECT_EQ(last.differences(0).after(), "40");
}

TEST_F(LivePolicyTest, UnreadableStateIsRefusedAndKept) {
  const std::string path = state_ / "policy.json";
  test::WriteFile(path, test::ReadFile(path).substr(0, 40));
  EXPECT_THAT(Restart(kFile), HasSubstr("policy.json is damaged; remove it"));
  test::WriteFile(path, R"({"formatVersion": 2, "news": 1})");
  EXPECT_THAT(Restart(kFile), HasSubstr("has format 2"));
  EXPECT_THAT(test::ReadFile(path), HasSubstr("news"));
}

}  // namespace
}  // namespace wharf::daemon
