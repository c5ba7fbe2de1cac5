// NVRTC. A "cubin" is a shared library from the host's compiler, after its size. Undefined behaviour in it traps.

#include <nvrtc.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "stand_in.h"

struct _nvrtcProgram {
  std::string source, log, binary;
};

namespace {

constexpr std::string_view kLanguage =
#include "cuda_language.inc"
    ;

std::string read(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

template <class T>
nvrtcResult give(T* out, T value) {
  *out = value;
  return NVRTC_SUCCESS;
}

}  // namespace

// No real NVRTC has this version, so a cache never mixes up the two.
nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = 0;
  return give(minor, static_cast<int>(std::hash<std::string_view>{}(kLanguage) % 1000000));
}

nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return give(count, 1); }
nvrtcResult nvrtcGetSupportedArchs(int* architectures) { return give(architectures, 90); }

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char*, int, const char* const*,
                               const char* const*) {
  return give(program, new _nvrtcProgram{source});
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return give<nvrtcProgram>(program, nullptr);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int, const char* const*) {
  std::string folder = std::filesystem::temp_directory_path() / "headrace-kernel-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return NVRTC_ERROR_INTERNAL_ERROR;
  std::ofstream(folder + "/kernel.cpp") << kLanguage << program->source << "STAND_IN_ENTRY(run)\n";
  const std::string command = "cd '" + folder +
                              "' && env -u LD_PRELOAD '" HOST_COMPILER
                              "' -std=c++17 -w -pipe -shared -fPIC -nostdlib -fno-exceptions -fno-gnu-unique"
                              " -fsanitize=undefined -fsanitize-undefined-trap-on-error"
                              " kernel.cpp -lgcc -o kernel.so 2>log";
  const bool is_built = std::system(command.c_str()) == 0;
  program->log = read(folder + "/log");
  const std::string library = read(folder + "/kernel.so");
  const std::size_t size = library.size();
  program->binary = std::string(reinterpret_cast<const char*>(&size), sizeof size) + library;
  std::filesystem::remove_all(folder);
  return is_built ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, std::size_t* size) {
  return give(size, program->log.size() + 1);
}
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, std::size_t* size) { return give(size, program->binary.size()); }

nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* log) {
  std::memcpy(log, program->log.c_str(), program->log.size() + 1);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* binary) {
  program->binary.copy(binary, program->binary.size());
  return NVRTC_SUCCESS;
}
