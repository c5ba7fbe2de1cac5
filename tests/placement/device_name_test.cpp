#include "placement/device_name.h"

#include <gtest/gtest.h>

#include "headrace/error.h"

namespace headrace {
namespace {

TEST(DeviceName, EverySpellingHasOneCanonicalForm) {
  const std::pair<const char*, const char*> cases[] = {
      {"/gpu:0", "/device:GPU:0"},
      {"Gpu:0", "/device:GPU:0"},
      {"//cpu:00/", "/device:CPU:0"},
      {"/device:cpu: 1", "/device:CPU:1"},
      {"/device:FOO:0", "/device:FOO:0"},
      {"cpu", "/device:CPU:*"},
      {"/device:*:0", "/device:*:0"},
      {"/task:2/replica:1/job:a/job:b_1", "/job:b_1/replica:1/task:2"},
      {"/job:*/task:*", ""},
      {"/", ""},
  };
  for (const auto& [name, canonical] : cases) {
    EXPECT_EQ(canonical_device_name(name), canonical);
    EXPECT_EQ(canonical_device_name(canonical), canonical);
  }
}

TEST(DeviceName, MalformedNamesAreRefused) {
  for (const char* name : {"foo", " /cpu:0", "/cpu:x", "/cpu:", "/cpu:-1", "/cpu:0:1", "/cpu:0/gpu:0", "/job:1a",
                           "/job:", "/device", "/tpu:0", "/cpu:99999999999"}) {
    EXPECT_THROW(canonical_device_name(name), ValueError) << name;
  }
}

TEST(DeviceName, TheInnerRequestWinsFieldByField) {
  EXPECT_EQ(merge_device_request("/job:w/gpu:1", "/cpu:0"), "/job:w/device:CPU:0");
  EXPECT_EQ(merge_device_request("/job:w/gpu:1", "/cpu"), "/job:w/device:CPU:1");
  EXPECT_EQ(merge_device_request("/job:w/gpu:1", "/task:2"), "/job:w/task:2/device:GPU:1");
  EXPECT_EQ(merge_device_request("/job:w/gpu:1", ""), "/job:w/device:GPU:1");
}

TEST(DeviceName, AMissingFieldMatchesAnything) {
  const DeviceSpec device = DeviceSpec::from_string("/job:localhost/replica:0/task:0/device:GPU:1");
  for (const char* name : {"", "/gpu", "/device:*:1", "/job:localhost/gpu:1"}) {
    EXPECT_TRUE(DeviceSpec::from_string(name).matches(device)) << name;
  }
  for (const char* name : {"/cpu", "/gpu:0", "/job:worker", "/task:1"}) {
    EXPECT_FALSE(DeviceSpec::from_string(name).matches(device)) << name;
  }
}

}  // namespace
}  // namespace headrace
