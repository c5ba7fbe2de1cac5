#include "placement/device_name.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <vector>

#include "core/fail.h"

namespace headrace {
namespace {

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (std::size_t end = 0; (end = text.find(separator)) != std::string_view::npos; text.remove_prefix(end + 1)) {
    parts.push_back(text.substr(0, end));
  }
  parts.push_back(text);
  return parts;
}

std::string upper_case(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return result;
}

// The types that may be written without "device:".
bool is_short_type(std::string_view word) {
  const std::string type = upper_case(word);
  return type == "CPU" || type == "GPU";
}

class NameParser {
 public:
  explicit NameParser(std::string_view name) : name_(name) {}

  DeviceSpec parse() {
    for (const std::string_view field : split(name_, '/')) {
      if (!field.empty()) read_field(split(field, ':'));
    }
    return spec_;
  }

 private:
  void read_field(const std::vector<std::string_view>& words) {
    const std::string_view key = words[0];
    if (key == "job" && words.size() == 2) {
      spec_.job = identifier(words[1]);
    } else if (key == "replica" && words.size() == 2) {
      spec_.replica = number(words[1]);
    } else if (key == "task" && words.size() == 2) {
      spec_.task = number(words[1]);
    } else if (key == "device" && (words.size() == 2 || words.size() == 3)) {
      read_device(words[1], words.size() == 3 ? words[2] : "*");
    } else if (is_short_type(key) && words.size() <= 2) {
      read_device(key, words.size() == 2 ? words[1] : "*");
    } else {
      refuse(fmt::format("Unknown attribute '{}'", key));
    }
  }

  void read_device(std::string_view type, std::string_view index) {
    if (spec_.device_type) refuse("Cannot specify multiple device types");
    spec_.device_type = is_short_type(type) ? upper_case(type) : identifier(type);
    spec_.device_index = number(index);
  }

  std::optional<std::string> identifier(std::string_view word) const {
    if (word == "*") return std::nullopt;
    const auto is_allowed = [](unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_'; };
    if (word.empty() || std::isalpha(static_cast<unsigned char>(word[0])) == 0 ||
        !std::all_of(word.begin(), word.end(), is_allowed)) {
      refuse(fmt::format("'{}' is not a name", word));
    }
    return std::string(word);
  }

  std::optional<int> number(std::string_view word) const {
    if (word == "*") return std::nullopt;
    while (word.starts_with(' ')) word.remove_prefix(1);
    int value = 0;
    const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
    if (error != std::errc() || end != word.data() + word.size() || value < 0) {
      refuse(fmt::format("'{}' is not an index", word));
    }
    return value;
  }

  [[noreturn]] void refuse(const std::string& problem) const {
    fail_value("Malformed device specification '{}': {}. Names look like '/gpu:0' or '/job:worker/device:CPU:1'.",
               name_, problem);
  }

  std::string_view name_;
  DeviceSpec spec_;
};

}  // namespace

DeviceSpec DeviceSpec::from_string(std::string_view name) { return NameParser(name).parse(); }

std::string DeviceSpec::to_string() const {
  std::string name;
  if (job) name += "/job:" + *job;
  if (replica) name += fmt::format("/replica:{}", *replica);
  if (task) name += fmt::format("/task:{}", *task);
  if (device_type || device_index) {
    name += fmt::format("/device:{}:{}", device_type.value_or("*"), device_index ? std::to_string(*device_index) : "*");
  }
  return name;
}

DeviceSpec DeviceSpec::make_merged_spec(const DeviceSpec& inner) const {
  const auto merged = [&](auto field) { return inner.*field ? inner.*field : this->*field; };
  return {merged(&DeviceSpec::job), merged(&DeviceSpec::replica), merged(&DeviceSpec::task),
          merged(&DeviceSpec::device_type), merged(&DeviceSpec::device_index)};
}

bool DeviceSpec::matches(const DeviceSpec& device) const { return device.make_merged_spec(*this) == device; }

std::string canonical_device_name(std::string_view name) { return DeviceSpec::from_string(name).to_string(); }

std::string merge_device_request(std::string_view outer, std::string_view inner) {
  return DeviceSpec::from_string(outer).make_merged_spec(DeviceSpec::from_string(inner)).to_string();
}

}  // namespace headrace
