// A PlacementReport as lines of text, and as a Graphviz picture.

#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "core/fail.h"
#include "headrace/op_def.h"
#include "headrace/placement.h"
#include "placement/device_name.h"

namespace headrace {
namespace {

std::string size_of_copy(const DeviceCopy& copy) {
  const std::string size = copy.bytes ? fmt::format("{} bytes", *copy.bytes)
                                      : fmt::format("{} {}", copy.tensor.dtype(), copy.tensor.shape());
  return size + (copy.kind == CopyKind::kOnce ? ", once" : copy.kind == CopyKind::kShared ? ", shared" : "");
}

// A string that Graphviz shows as it is. In a tooltip it reads even a doubled backslash as a command, so
// a look-alike stands for that.
std::string dot_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    switch (letter) {
      case '"':
        quoted += "&quot;";
        break;
      case '&':
        quoted += "&amp;";
        break;
      case '<':
        quoted += "&lt;";
        break;
      case '>':
        quoted += "&gt;";
        break;
      case '\\':
        quoted += "&#x29F5;";
        break;
      case '\n':
        quoted += "\\n";
        break;
      default:
        quoted += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
    }
  }
  return quoted + '"';
}

// Pale hues, a golden angle apart, so that neighbours differ however many there are.
std::string colour_of(int device) { return fmt::format("\"0.{:03} 0.35 1\"", (580 + 382 * device) % 1000); }

std::string dot_edges(const PlacementReport& report) {
  std::string text;
  std::set<const Node*> shown;
  for (const NodePlacement& item : report.nodes) shown.insert(item.node);
  std::set<std::pair<const Node*, const Node*>> drawn;
  const auto draw = [&](const Node* from, const Node* to, std::string_view style) {
    if (shown.contains(from)) text += fmt::format("  n{} -> n{}{};\n", from->id(), to->id(), style);
  };
  for (const DeviceCopy& copy : report.copies) {
    const std::string style = fmt::format(" [label={}, color={}, penwidth=2]", dot_string(size_of_copy(copy)),
                                          copy.kind == CopyKind::kEachRun ? "red" : "gray50");
    if (copy.readers.empty()) text += fmt::format("  n{} -> results{};\n", copy.tensor.node->id(), style);
    for (const Node* reader : copy.readers) {
      drawn.emplace(copy.tensor.node, reader);
      draw(copy.tensor.node, reader, style);
    }
  }
  for (const NodePlacement& item : report.nodes) {
    const auto draw_once = [&](const Node* from, std::string_view style) {
      if (drawn.emplace(from, item.node).second) draw(from, item.node, style);
    };
    for (const Output input : item.node->inputs()) draw_once(input.node, "");
    for (const Node* earlier : item.node->control_inputs()) draw_once(earlier, " [style=dotted]");
    for (const auto& [name, value] : item.node->attrs()) {
      if (!std::holds_alternative<const Block*>(value)) continue;
      for (const Output result : std::get<const Block*>(value)->results) draw_once(result.node, " [style=dashed]");
    }
  }
  return text;
}

}  // namespace

std::string_view to_string(PlacementReason reason) {
  constexpr std::array kNames{"default",        "requested", "colocated", "lacks_kernel", "with_input",
                              "with_consumers", "cheapest",  "fell_back", "refused"};
  return kNames.at(static_cast<std::size_t>(reason));
}

std::string_view to_string(CopyKind kind) {
  return std::array{"each_run", "once", "shared"}.at(static_cast<std::size_t>(kind));
}

std::string to_string(const PlacementReport& report) {
  std::string text;
  for (const NodePlacement& item : report.nodes) {
    text += fmt::format("{} ({}) on {}: {}\n", item.node->name(), item.node->op().name,
                        item.device.empty() ? "no device" : short_device_name(item.device), item.explanation);
  }
  for (const DeviceCopy& copy : report.copies) {
    text += fmt::format("Copy {} from {} to {}: {}\n", copy.tensor.name(), short_device_name(copy.source),
                        short_device_name(copy.destination), size_of_copy(copy));
  }
  return text;
}

std::string to_dot(const PlacementReport& report) {
  std::string text = "digraph placement {\n  node [shape=box, style=filled];\n";
  text += "  subgraph cluster_legend {\n    label=\"Devices\";\n";
  std::map<std::string, std::string> colours{{"", "white, color=red"}};
  for (int device = 0; device < std::ssize(report.devices); ++device) {
    const std::string& name = report.devices[device].name;
    colours[name] = colour_of(device);
    text +=
        fmt::format("    d{} [label={}, fillcolor={}];\n", device, dot_string(short_device_name(name)), colours[name]);
  }
  text += "  }\n";
  for (const NodePlacement& item : report.nodes) {
    text += fmt::format("  n{} [label={}, tooltip={}, fillcolor={}];\n", item.node->id(),
                        dot_string(item.node->name() + "\n" + item.node->op().name), dot_string(item.explanation),
                        colours.at(item.device));
  }
  return text + dot_edges(report) + "}\n";
}

}  // namespace headrace
