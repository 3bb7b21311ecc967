#include "c_api/custom/domains.h"

#include <map>
#include <memory>
#include <utility>
#include <vector>

#include <dlfcn.h>

#include "c_api/api.h"
#include "c_api/custom/library_operator.h"
#include "core/fail.h"
#include "core/system/shared_library.h"
#include "core/system/system.h"

namespace pellucid::c_api {

struct CustomDomain {
  std::string name;
  /// They are the library's.
  std::vector<const OrtCustomOp*> operators;
};

namespace {

/// Options share the domain, so they also see the operators that are added to it later.
struct OrtCustomOpDomain {
  std::shared_ptr<CustomDomain> shared;
};

constexpr const char* kEntryPoint = "RegisterCustomOps";

void call_entry_point(const void* symbol, OrtSessionOptions& options) {
  using Register = OrtStatus* (*)(OrtSessionOptions*, const OrtApiBase*);
  throw_if_failed(reinterpret_cast<Register>(const_cast<void*>(symbol))(&options, &api_base()));
}

bool runs_on_cpu(const OrtCustomOp& op) {
  const char* provider = op.provider == nullptr ? nullptr : op.provider(&op);
  return provider == nullptr || std::string_view(provider) == "CPUExecutionProvider";
}

}  // namespace

void register_library(OrtSessionOptions& options, const std::string& path) {
  call_entry_point(system::load_symbol(path, kEntryPoint), options);
}

Additions additions_of(const OrtSessionOptions& options, const Environment& environment,
                       int threads) {
  Additions additions{.supplements = options.supplements};
  if (options.domains.empty()) return additions;
  std::map<std::pair<std::string, std::string>, std::vector<Overload>> by_name;
  for (const std::shared_ptr<const CustomDomain>& domain : options.domains) {
    additions.supplements.domains.push_back(domain->name);
    for (const OrtCustomOp* op : domain->operators) {
      if (op->version > kNewestVersion) {
        fail(ErrorKind::kInvalidArgument,
             "the custom operator {} is of version {}, but the newest is {}", op->name(op),
             op->version, kNewestVersion);
      }
      if (runs_on_cpu(*op)) by_name[{domain->name, op->name(op)}].emplace_back(*op);
    }
  }
  const auto host = std::make_shared<const KernelHost>(
      KernelHost{.api = api_base().get_api(kNewestVersion),
                 .logger = options.logger(environment),
                 .entries = options.entries,
                 .threads = Threads(threads == 0 ? system::usable_cores() : threads)});
  for (auto& [name, overloads] : by_name) {
    additions.operators.push_back(
        {name.first, name.second, std::make_shared<LibraryOperator>(std::move(overloads), host)});
  }
  return additions;
}

void define_custom_domains(Table& table) {
  table.define("CreateCustomOpDomain", [](std::string_view name, Created<OrtCustomOpDomain> out) {
    out.emplace(std::make_shared<CustomDomain>(std::string(name == "ai.onnx" ? "" : name)));
  });
  table.define_release<OrtCustomOpDomain>("ReleaseCustomOpDomain");
  table.define("CustomOpDomain_Add", [](OrtCustomOpDomain& domain, const OrtCustomOp& op) {
    domain.shared->operators.push_back(&op);
  });
  table.define("AddCustomOpDomain",
               [](OrtSessionOptions& options, const OrtCustomOpDomain& domain) {
                 options.domains.push_back(domain.shared);
               });
  table.define("RegisterCustomOpsLibrary_V2",
               [](OrtSessionOptions& options, std::string_view path) {
                 register_library(options, std::string(path));
               });
  table.define("RegisterCustomOpsLibrary",
               [](OrtSessionOptions& options, std::string_view name, void*& handle) {
                 const std::string path(name);
                 register_library(options, path);
                 handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);  // For the caller to close.
               });
  table.define("RegisterCustomOpsUsingFunction",
               [](OrtSessionOptions& options, std::string_view name) {
                 const void* symbol = dlsym(RTLD_DEFAULT, std::string(name).c_str());
                 if (symbol == nullptr)
                   throw Failure(fmt::format("the program exports no function {}", name));
                 call_entry_point(symbol, options);
               });
}

}  // namespace pellucid::c_api
