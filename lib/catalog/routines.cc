#include "lib/catalog/routines.h"

#include <cmath>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"

namespace spind {
namespace {

enum Level { kLevel1, kLevel2, kLevel3, kLapack };

struct Family {
  Level level;
  // "?" stands for each of `precisions` in turn.
  const char* names;
  const char* precisions;
  // The leading arguments of the Fortran interface: m, n, k, or a dot for any other.
  const char* arguments;
  const char* essential_precisions = "";
};

// In the solvers k is the number of right-hand sides. A complex dot product has no shape, because
// some compilers pass its result as a hidden first argument.
constexpr std::array kFamilies = {
    Family{kLevel1, "?axpy", "sdcz", "n", "d"},
    Family{kLevel1, "?dot", "sd", "n", "d"},
    Family{kLevel1, "?dotu ?dotc", "cz", ""},
    Family{kLevel1, "?scal ?copy ?swap i?amax", "sdcz", "n"},
    Family{kLevel1, "?nrm2 ?asum ?rot ?rotm", "sd", "n"},
    Family{kLevel1, "scnrm2 dznrm2 scasum dzasum csscal zdscal", "-", "n"},

    Family{kLevel2, "?gemv", "sdcz", ".mn", "d"},
    Family{kLevel2, "?gbmv", "sdcz", ".mn"},
    Family{kLevel2, "?ger", "sd", "mn"},
    Family{kLevel2, "?geru ?gerc", "cz", "mn"},
    Family{kLevel2, "?symv ?spmv ?syr ?syr2 ?spr ?spr2", "sd", ".n"},
    Family{kLevel2, "?hemv ?hpmv ?her ?her2 ?hpr ?hpr2", "cz", ".n"},
    Family{kLevel2, "?sbmv", "sd", ".nk"},
    Family{kLevel2, "?hbmv", "cz", ".nk"},
    Family{kLevel2, "?trmv ?trsv ?tpmv ?tpsv", "sdcz", "...n"},
    Family{kLevel2, "?tbmv ?tbsv", "sdcz", "...nk"},

    Family{kLevel3, "?gemm", "sdcz", "..mnk", "sdcz"},
    Family{kLevel3, "?symm", "sdcz", "..mn"},
    Family{kLevel3, "?hemm", "cz", "..mn"},
    Family{kLevel3, "?syrk", "sdcz", "..nk", "d"},
    Family{kLevel3, "?syr2k", "sdcz", "..nk"},
    Family{kLevel3, "?herk ?her2k", "cz", "..nk"},
    Family{kLevel3, "?trmm ?trsm", "sdcz", "....mn"},

    Family{kLapack, "?gesv", "sdcz", "nk", "d"},
    Family{kLapack, "?gtsv", "sdcz", "nk"},
    Family{kLapack, "?gbsv", "sdcz", "n..k"},
    Family{kLapack, "?getrf", "sdcz", "mn", "d"},
    Family{kLapack, "?geqrf ?geqp3", "sdcz", "mn"},
    Family{kLapack, "?getri", "sdcz", "n"},
    Family{kLapack, "?getrs ?posv ?potrs ?sysv", "sdcz", ".nk"},
    Family{kLapack, "?potrf", "sdcz", ".n", "d"},
    Family{kLapack, "?potri ?sytrf", "sdcz", ".n"},
    Family{kLapack, "?trtrs", "sdcz", "...nk"},
    Family{kLapack, "?trtri ?geev", "sdcz", "..n"},
    Family{kLapack, "?orgqr", "sd", "mnk"},
    Family{kLapack, "?ungqr", "cz", "mnk"},
    Family{kLapack, "?gels", "sdcz", ".mnk"},
    Family{kLapack, "?gelsd", "sdcz", "mnk"},
    Family{kLapack, "?gesvd", "sdcz", "..mn"},
    Family{kLapack, "?gesdd", "sdcz", ".mn"},
    Family{kLapack, "?syev ?syevd", "sd", "..n"},
    Family{kLapack, "?heev ?heevd", "cz", "..n"},
    Family{kLapack, "?syevr ?sygvd", "sd", "...n"},
    Family{kLapack, "?heevr ?hegvd", "cz", "...n"},
};

constexpr std::array<std::string_view, 7> kDispatchers = {
    "exec_blas_async",
    "__kmpc_fork_call",
    "GOMP_parallel",
    "GOMP_parallel_sections",
    "GOMP_parallel_loop_nonmonotonic_dynamic",
    "GOMP_parallel_loop_nonmonotonic_guided",
    "GOMP_parallel_loop_maybe_nonmonotonic_runtime"};

using Formula = double (*)(double m, double n, double k);

struct Cost {
  std::string_view names;
  Formula flops;
};

// The leading terms, as in LAPACK Working Note 41. For the level 3 routines with a `side`, the
// count depends on it unless the matrix is square.
constexpr std::array kCosts = {
    Cost{"?axpy ?dot ?nrm2", [](double, double n, double) { return 2 * n; }},
    Cost{"?scal", [](double, double n, double) { return n; }},
    Cost{"?gemv ?ger ?geru ?gerc", [](double m, double n, double) { return 2 * m * n; }},
    Cost{"?symv ?hemv ?syr2 ?her2", [](double, double n, double) { return 2 * n * n; }},
    Cost{"?trmv ?trsv ?syr ?her", [](double, double n, double) { return n * n; }},
    Cost{"?gemm", [](double m, double n, double k) { return 2 * m * n * k; }},
    Cost{"?symm ?hemm", [](double m, double n, double) { return m == n ? 2 * n * n * n : -1; }},
    Cost{"?trmm ?trsm", [](double m, double n, double) { return m == n ? n * n * n : -1; }},
    Cost{"?syrk ?herk ?trtrs", [](double, double n, double k) { return n * n * k; }},
    Cost{"?syr2k ?her2k ?getrs ?potrs", [](double, double n, double k) { return 2 * n * n * k; }},
    Cost{"?gesv", [](double, double n, double k) { return n * n * (2 * n / 3 + 2 * k); }},
    Cost{"?posv", [](double, double n, double k) { return n * n * (n / 3 + 2 * k); }},
    Cost{"?potrf", [](double, double n, double) { return n * n * n / 3; }},
    Cost{"?getri", [](double, double n, double) { return 4 * n * n * n / 3; }},
    Cost{"?getrf", [](double m, double n,
                      double) { return m * n * std::min(m, n) - std::pow(std::min(m, n), 3) / 3; }},
    Cost{"?geqrf",
         [](double m, double n, double) {
           return 2 * (m * n * std::min(m, n) - std::pow(std::min(m, n), 3) / 3);
         }},
};

Formula FormulaOf(absl::string_view pattern) {
  for (const Cost& cost : kCosts) {
    for (const absl::string_view name : absl::StrSplit(cost.names.data(), ' ')) {
      if (name == pattern) return cost.flops;
    }
  }
  return nullptr;
}

int PlaceOf(std::string_view arguments, char dimension) {
  const size_t place = arguments.find(dimension);
  return place == std::string_view::npos ? kNoPlace : static_cast<int>(place);
}

std::vector<Routine> ExpandFamilies() {
  std::vector<Routine> routines(1);
  for (const Family& family : kFamilies) {
    for (const absl::string_view pattern : absl::StrSplit(family.names, ' ')) {
      for (const char precision : std::string_view(family.precisions)) {
        std::string name(pattern);
        std::replace(name.begin(), name.end(), '?', precision);
        routines.push_back({
            .name = name,
            .places = {PlaceOf(family.arguments, 'm'), PlaceOf(family.arguments, 'n'),
                       PlaceOf(family.arguments, 'k')},
            .takes_layout = family.level == kLevel2 || family.level == kLevel3,
            .essential = PlaceOf(family.essential_precisions, precision) != kNoPlace,
            .real_flops = FormulaOf(pattern),
            .complex = precision == 'c' || precision == 'z',
        });
      }
    }
  }
  for (const std::string_view name : kDispatchers) {
    routines.push_back({.name = std::string(name),
                        .places = {kNoPlace, kNoPlace, kNoPlace},
                        .essential = true,
                        .dispatches = true});
  }
  return routines;
}

bool TakePrefix(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

bool TakeSuffix(std::string_view& text, std::string_view suffix) {
  const bool found = text.ends_with(suffix);
  if (found) text.remove_suffix(suffix.size());
  return found;
}

}  // namespace

std::optional<double> Routine::Flops(const std::array<uint32_t, 3>& shape) const {
  const double flops = real_flops == nullptr ? -1 : real_flops(shape[0], shape[1], shape[2]);
  return flops < 0 ? std::nullopt : std::optional(complex ? 4 * flops : flops);
}

const std::vector<Routine>& Routines() {
  static const std::vector<Routine> kRoutines = ExpandFamilies();
  return kRoutines;
}

std::optional<RoutineSymbol> ParseRoutineSymbol(std::string_view symbol) {
  static const auto kByName = [] {
    absl::flat_hash_map<std::string_view, RoutineId> by_name;
    for (size_t id = 1; id < Routines().size(); ++id) by_name[Routines()[id].name] = id;
    return by_name;
  }();

  TakePrefix(symbol, "scipy_");
  if (std::find(kDispatchers.begin(), kDispatchers.end(), symbol) != kDispatchers.end())
    return RoutineSymbol{kByName.at(symbol), false, false};
  const bool cblas = TakePrefix(symbol, "cblas_");
  const bool wide =
      TakeSuffix(symbol, "_64_") || TakeSuffix(symbol, "64_") || TakeSuffix(symbol, "_64");
  if (cblas) {
    TakeSuffix(symbol, "_sub");
  } else if (!wide && !TakeSuffix(symbol, "_")) {
    return std::nullopt;
  }
  const auto found = kByName.find(symbol);
  if (found == kByName.end() || Routines()[found->second].dispatches) return std::nullopt;
  return RoutineSymbol{found->second, cblas, wide};
}

}  // namespace spind
