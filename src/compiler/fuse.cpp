#include "compiler/fuse.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "compiler/clusters.h"

namespace headrace::ir {
namespace {

using Place = SymbolicProgram::Access;

// Computing this many additions or products again costs less than a trip through memory.
constexpr int kMostRecomputed = 4;

// A node of the graph that is clustered.
struct Task {
  enum Kind : std::uint8_t {
    kCompute,  // Computes `value`.
    kWrite,    // Copies `value` to `destination`.
    kJoin,     // Only orders others.
  };
  Kind kind = kJoin;
  const Instruction* value = nullptr;
  Place destination;

  bool fuses() const { return kind == kWrite || (kind == kCompute && value->prim != Prim::kKernel); }
  const Dims& domain() const { return kind == kWrite ? value->shape : value->operands[0]->shape; }
  std::span<const Instruction* const> reads() const {
    if (kind != kCompute) return {&value, kind == kWrite ? 1U : 0U};
    return std::span(value->operands).subspan(value->is(KernelKind::kScatter) ? 1 : 0);
  }
};

class Fuser {
 public:
  Fuser(const Module& module, const Target& target, const Passes& passes)
      : module_(module), target_(target), passes_(passes), facts_(module.instructions.size()) {}

  SymbolicProgram run() && {
    for (const Instruction& it : module_.instructions) {
      if (it.prim == Prim::kStore) facts(it.operands[0]).overwritten = true;
    }
    const std::vector<const Instruction*> late_scatters = find_scatters_in_place();
    const std::vector<Task> result_copies = bind_results();
    std::vector<int> checks;
    for (const Instruction& it : module_.instructions) {
      if (it.is_leaf() || it.prim == Prim::kView || it.prim == Prim::kStore || facts(&it).in_place) continue;
      add_value(it);
      if (it.has_effect()) checks.push_back(facts(&it).task);
    }
    for (const Task& copy : result_copies) add_task(copy);
    add_updates(late_scatters, checks.empty() ? -1 : join(checks));
    if (passes_.runs(Pass::kFuse)) merge_tasks();
    choose_stored_maps();
    for (const std::vector<int>& cluster : clusters_.in_order()) {
      const Task& task = tasks_[cluster[0]];
      if (task.fuses()) {
        emit_region(cluster);
      } else if (task.kind == Task::kCompute) {
        emit_kernel(*task.value);
      }
    }
    return std::move(program_);
  }

 private:
  struct Facts {
    int task = -1;  // After which the value is complete.
    int buffer = -1;
    bool in_place = false;     // A scatter into a variable, or the store that this makes needless.
    bool overwritten = false;  // A variable that the module stores.
    bool in_memory = true;     // False for a map that each region that needs it computes.
    // If it takes few cheap maps of one tensor in memory: how many, and which tensor.
    int cheap_maps = -1;
    const Instruction* cheap_source = nullptr;
    std::vector<int> readers;  // Tasks, directly or through views.
  };
  Facts& facts(const Instruction* value) { return facts_[value->id]; }

  int buffer_of(const Instruction* base) {
    int& buffer = facts(base).buffer;
    if (buffer >= 0) return buffer;
    SymbolicProgram::Buffer made{{}, base->dtype, product(base->shape)};
    if (base->prim == Prim::kArgument) {
      made.fixed = {
          .storage = Storage::kArgument, .index = base->argument, .is_variable = base->role == Role::kVariable};
    } else if (base->prim == Prim::kIota) {
      made.fixed.storage = Storage::kIota;
    } else if (base->is_leaf()) {
      made.fixed = {.storage = Storage::kConstant, .constant = base->constant ? *base->constant : Tensor()};
      made.elements = base->params;
    }
    program_.buffers.push_back(std::move(made));
    return buffer = static_cast<int>(program_.buffers.size()) - 1;
  }

  Place place_of(const Instruction* value) {
    return {buffer_of(value->base()), value->offset(), value->shape, value->strides()};
  }

  // Copying a reshaped value is done in the shape that it was computed in, so that the two can fuse.
  static Task write_all(const Instruction* value, int buffer) {
    if (value->is_whole()) value = value->base();
    return {Task::kWrite, value, {buffer, 0, value->shape, dense_strides(value->shape)}};
  }

  // Scatters whose table is a variable, and whose result goes nowhere but back into it.
  std::vector<const Instruction*> find_scatters_in_place() {
    std::vector<const Instruction*> scatters;
    if (!passes_.runs(Pass::kInPlace)) return scatters;
    std::vector<int> uses(module_.instructions.size());
    for (const Instruction* result : module_.results) ++uses[result->id];
    for (const Instruction& it : module_.instructions) {
      for (const Instruction* operand : it.operands) ++uses[operand->id];
    }
    for (const Instruction& store : module_.instructions) {
      if (store.prim != Prim::kStore) continue;
      std::vector<const Instruction*> chain;
      const Instruction* value = store.operands[1];
      for (const Instruction* it = value->base();
           it->is(KernelKind::kScatter) && value->is_whole() && uses[value->id] == 1 && uses[it->id] == 1 &&
           !facts(it->operands[1]->base()).overwritten && !facts(it->operands[2]->base()).overwritten;
           it = value->base()) {
        chain.push_back(it);
        value = it->operands[0];
      }
      if (chain.empty() || !value->is_whole() || value->base() != store.operands[0]) continue;
      facts(&store).in_place = true;
      for (const Instruction* scatter : chain) facts(scatter) = {.buffer = buffer_of(value->base()), .in_place = true};
      scatters.insert(scatters.end(), chain.rbegin(), chain.rend());
    }
    return scatters;
  }

  // A result is computed where the caller wants it, if it can be. Returns the copies for the rest.
  std::vector<Task> bind_results() {
    std::vector<Task> copies;
    for (const Instruction* value : module_.results) {
      const Instruction* base = value->base();
      const int index = static_cast<int>(program_.results.size());
      program_.results.push_back({value->dtype, value->shape});
      if (is_empty(value->shape)) continue;
      if (base->prim == Prim::kArgument && value->is_whole() && !facts(base).overwritten) {
        program_.results.back().same_as_argument = base->argument;
        continue;
      }
      const int buffer = static_cast<int>(program_.buffers.size());
      program_.buffers.push_back({{.storage = Storage::kResult, .index = index}, value->dtype, product(value->shape)});
      if (!base->is_leaf() && value->is_whole() && facts(base).buffer < 0) {
        facts(base).buffer = buffer;
      } else {
        copies.push_back(write_all(value, buffer));
      }
    }
    return copies;
  }

  int add_task(Task task) {
    int operands = task.kind == Task::kWrite || (task.kind == Task::kCompute && facts(task.value).buffer >= 0) ? 1 : 0;
    for (const Instruction* read : task.reads()) {
      if (read->base()->is_leaf() && !read->uniform_constant()) ++operands;
    }
    const int id = clusters_.add_node(operands);
    for (const Instruction* read : task.reads()) {
      Facts& source = facts(read->base());
      source.readers.push_back(id);
      if (source.task >= 0) clusters_.add_edge(source.task, id, read->id, task.fuses() && read->prim == Prim::kMap);
    }
    tasks_.push_back(std::move(task));
    return id;
  }

  int join(const std::vector<int>& tasks) {
    const int id = add_task({});
    for (const int task : tasks) clusters_.add_edge(task, id, -1, false);
    return id;
  }

  void add_value(const Instruction& it) {
    if (it.prim == Prim::kAssemble) {
      std::vector<int> parts;
      for (std::size_t i = 0; i < it.operands.size(); ++i) {
        const Instruction* part = it.operands[i];
        parts.push_back(
            add_task({Task::kWrite, part, {buffer_of(&it), it.corner_offset(i), part->shape, it.strides()}}));
      }
      facts(&it).task = join(parts);
      return;
    }
    const int table = it.is(KernelKind::kScatter) ? add_task(write_all(it.operands[0], buffer_of(&it))) : -1;
    facts(&it).task = add_task({Task::kCompute, &it});
    if (table >= 0) clusters_.add_edge(table, facts(&it).task, -1, false);
  }

  // Writes to variables follow the checks, and every reader of the old contents.
  void add_updates(const std::vector<const Instruction*>& scatters, int checks) {
    const auto follow_readers = [&](int task, const Instruction* variable) {
      if (checks >= 0) clusters_.add_edge(checks, task, -1, false);
      for (const int reader : facts(variable).readers) {
        // A region may overwrite an element once it has read that element and no other.
        const auto reads = tasks_[reader].reads();
        const bool elementwise = std::all_of(reads.begin(), reads.end(), [&](const Instruction* read) {
          return read->base() != variable || read->is_whole();
        });
        clusters_.add_edge(reader, task, -1, elementwise && passes_.runs(Pass::kInPlace));
      }
    };
    for (const Instruction* scatter : scatters) {
      const int task = facts(scatter).task = add_task({Task::kCompute, scatter});
      const Instruction* table = scatter->operands[0]->base();
      if (table->is_leaf()) {
        follow_readers(task, table);
      } else {
        clusters_.add_edge(facts(table).task, task, -1, false);
      }
    }
    for (const Instruction& it : module_.instructions) {
      if (it.prim != Prim::kStore || facts(&it).in_place) continue;
      follow_readers(add_task(write_all(it.operands[1], buffer_of(it.operands[0]))), it.operands[0]);
    }
  }

  void merge(int a, int b) {
    if (!tasks_[a].fuses() || !tasks_[b].fuses() || !same_dims(tasks_[a].domain(), tasks_[b].domain())) return;
    // A task adds its own line and, at most, a load for each operand.
    clusters_.try_merge(a, b, target_.max_region_lines / 4, target_.max_region_operands);
  }

  void merge_tasks() {
    // First what saves a tensor for certain, so that a cheap map stays beside its only user.
    for (int task = static_cast<int>(tasks_.size()) - 1; task >= 0; --task) {
      if (const int user = clusters_.sole_successor(task); user >= 0) merge(task, user);
    }
    for (const Instruction& it : module_.instructions) {
      if (it.prim != Prim::kMap) continue;
      for (const int reader : facts(&it).readers) merge(facts(&it).task, reader);
    }
    // Then neighbours that load the same tensor.
    for (const Instruction& it : module_.instructions) {
      const std::vector<int>& readers = facts(&it).readers;
      for (std::size_t i = 1; i < readers.size(); ++i) {
        const auto reads_directly = [&](int task) {
          const auto reads = tasks_[task].reads();
          return std::find(reads.begin(), reads.end(), &it) != reads.end();
        };
        if (!it.uniform_constant() && reads_directly(readers[i - 1]) && reads_directly(readers[i])) {
          merge(readers[i - 1], readers[i]);
        }
      }
    }
  }

  void find_cheap_source(const Instruction& map) {
    if (is_slow(map.op) || map.op == MapOp::kCopy || !passes_.runs(Pass::kFuse)) return;
    int maps = 1;
    const Instruction* source = nullptr;
    for (const Instruction* operand : map.operands) {
      if (operand->uniform_constant()) continue;
      const Facts& known = facts(operand->base());
      const Instruction* read = known.in_memory ? operand : known.cheap_source;
      if (read == nullptr || known.overwritten || (source != nullptr && source != read)) return;
      source = read;
      if (!known.in_memory) maps += known.cheap_maps;
    }
    if (maps > kMostRecomputed || source == nullptr || element_bytes(source->dtype) > element_bytes(map.dtype)) return;
    facts(&map).cheap_maps = maps;
    facts(&map).cheap_source = source;
  }

  // A map goes to memory if something outside its region reads it, unless those readers can cheaply compute it again.
  void choose_stored_maps() {
    for (const Instruction& it : module_.instructions) {
      if (it.prim != Prim::kMap) continue;
      find_cheap_source(it);
      Facts& known = facts(&it);
      const auto needs_memory = [&](int reader) {
        if (clusters_.find(reader) == clusters_.find(known.task)) return false;
        const auto reads = tasks_[reader].reads();
        const auto is_view_of_it = [&](const Instruction* read) { return read != &it && read->base() == &it; };
        return known.cheap_source == nullptr || !tasks_[reader].fuses() ||
               std::any_of(reads.begin(), reads.end(), is_view_of_it);
      };
      known.in_memory = known.buffer >= 0 || std::any_of(known.readers.begin(), known.readers.end(), needs_memory);
    }
  }

  void emit_kernel(const Instruction& it) {
    KernelInfo info{.kind = it.kind, .op = it.op};
    if (it.origin != nullptr) info.origins.push_back(it.origin);
    if (it.failure) {
      info.code = it.failure->code();
      info.message = it.failure->what();
    }
    SymbolicProgram::Kernel kernel{.info = std::make_shared<KernelInfo>(std::move(info)), .window = it.window};
    for (const Instruction* read : tasks_[facts(&it).task].reads()) kernel.inputs.push_back(place_of(read));
    if (!it.has_effect()) kernel.outputs.push_back(place_of(&it));
    program_.kernels.push_back(std::move(kernel));
  }

  void emit_region(const std::vector<int>& cluster) {
    using Line = Region::Line;
    KernelInfo info;
    SymbolicProgram::Kernel kernel;
    std::vector<Line>& lines = info.region.lines;
    std::vector<Line> stores;
    std::unordered_map<const Instruction*, int> line_of;
    const auto append = [&](const Line& line) {
      lines.push_back(line);
      return static_cast<int>(lines.size()) - 1;
    };
    const auto attach = [](std::vector<Place>& operands, Place place) {
      if (place.shape.empty()) place.shape = place.strides = {1};
      operands.push_back(std::move(place));
      return static_cast<int>(operands.size()) - 1;
    };
    const auto is_computed_here = [&](const Instruction* value) {
      return value->prim == Prim::kMap &&
             (!facts(value).in_memory || clusters_.find(facts(value).task) == clusters_.find(cluster[0]));
    };
    // Depth first, so that a value is computed just before its first use.
    const std::function<int(const Instruction*)> source = [&](const Instruction* value) {
      if (const auto found = line_of.find(value); found != line_of.end()) return found->second;
      Line line{.kind = Region::Kind::kLoad, .dtype = value->dtype};
      if (is_computed_here(value)) {
        line = {Region::Kind::kMap, value->op, value->dtype};
        for (std::size_t i = 0; i < value->operands.size(); ++i) line.sources[i] = source(value->operands[i]);
        if (value->op == MapOp::kCopy) return line_of[value] = line.sources[0];
      } else if (const auto constant = value->uniform_constant()) {
        line.kind = Region::Kind::kConstant;
        std::memcpy(&line.bits, constant->data(), constant->bytes());
      } else {
        line.operand = attach(kernel.inputs, place_of(value));
      }
      return line_of[value] = append(line);
    };
    const auto store = [&](const Instruction* value, const Place& place) {
      stores.push_back(
          {Region::Kind::kStore, MapOp::kCopy, value->dtype, {source(value), -1, -1}, attach(kernel.outputs, place)});
    };
    for (const int id : cluster) {
      const Task& task = tasks_[id];
      const Instruction* value = task.value;
      if (value->origin != nullptr && (info.origins.empty() || info.origins.back() != value->origin)) {
        info.origins.push_back(value->origin);
      }
      if (task.kind == Task::kWrite) {
        store(value, task.destination);
      } else if (value->prim == Prim::kReduce) {
        append({Region::Kind::kReduce,
                value->op,
                value->dtype,
                {source(value->operands[0]), -1, -1},
                attach(kernel.outputs, {buffer_of(value), 0, task.domain(), value->strides()})});
      } else if (facts(value).in_memory) {
        store(value, place_of(value));
      }
    }
    if (kernel.outputs.empty()) return;
    lines.insert(lines.end(), stores.begin(), stores.end());
    kernel.info = std::make_shared<KernelInfo>(std::move(info));
    program_.kernels.push_back(std::move(kernel));
  }

  const Module& module_;
  const Target& target_;
  const Passes& passes_;
  std::vector<Facts> facts_;
  std::vector<Task> tasks_;
  Clusters clusters_;
  SymbolicProgram program_;
};

}  // namespace

SymbolicProgram fuse(const Module& module, const Target& target, const Passes& passes) {
  return Fuser(module, target, passes).run();
}

}  // namespace headrace::ir
