#include "lib/catalog/routines.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_split.h"

namespace spind {
namespace {

enum Level { kLevel1, kLevel2, kLevel3, kLapack };

struct RoutineGroup {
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
constexpr std::array kGroups = {
    RoutineGroup{kLevel1, "?axpy", "sdcz", "n", "d"},
    RoutineGroup{kLevel1, "?dot", "sd", "n", "d"},
    RoutineGroup{kLevel1, "?dotu ?dotc", "cz", ""},
    RoutineGroup{kLevel1, "?scal ?copy ?swap i?amax", "sdcz", "n"},
    RoutineGroup{kLevel1, "?nrm2 ?asum ?rot ?rotm", "sd", "n"},
    RoutineGroup{kLevel1, "scnrm2 dznrm2 scasum dzasum csscal zdscal", "-", "n"},

    RoutineGroup{kLevel2, "?gemv", "sdcz", ".mn", "d"},
    RoutineGroup{kLevel2, "?gbmv", "sdcz", ".mn"},
    RoutineGroup{kLevel2, "?ger", "sd", "mn"},
    RoutineGroup{kLevel2, "?geru ?gerc", "cz", "mn"},
    RoutineGroup{kLevel2, "?symv ?spmv ?syr ?syr2 ?spr ?spr2", "sd", ".n"},
    RoutineGroup{kLevel2, "?hemv ?hpmv ?her ?her2 ?hpr ?hpr2", "cz", ".n"},
    RoutineGroup{kLevel2, "?sbmv", "sd", ".nk"},
    RoutineGroup{kLevel2, "?hbmv", "cz", ".nk"},
    RoutineGroup{kLevel2, "?trmv ?trsv ?tpmv ?tpsv", "sdcz", "...n"},
    RoutineGroup{kLevel2, "?tbmv ?tbsv", "sdcz", "...nk"},

    RoutineGroup{kLevel3, "?gemm", "sdcz", "..mnk", "sdcz"},
    RoutineGroup{kLevel3, "?symm", "sdcz", "..mn"},
    RoutineGroup{kLevel3, "?hemm", "cz", "..mn"},
    RoutineGroup{kLevel3, "?syrk", "sdcz", "..nk", "d"},
    RoutineGroup{kLevel3, "?syr2k", "sdcz", "..nk"},
    RoutineGroup{kLevel3, "?herk ?her2k", "cz", "..nk"},
    RoutineGroup{kLevel3, "?trmm ?trsm", "sdcz", "....mn"},

    RoutineGroup{kLapack, "?gesv", "sdcz", "nk", "d"},
    RoutineGroup{kLapack, "?gtsv", "sdcz", "nk"},
    RoutineGroup{kLapack, "?gbsv", "sdcz", "n..k"},
    RoutineGroup{kLapack, "?getrf", "sdcz", "mn", "d"},
    RoutineGroup{kLapack, "?geqrf ?geqp3", "sdcz", "mn"},
    RoutineGroup{kLapack, "?getri", "sdcz", "n"},
    RoutineGroup{kLapack, "?getrs ?posv ?potrs ?sysv", "sdcz", ".nk"},
    RoutineGroup{kLapack, "?potrf", "sdcz", ".n", "d"},
    RoutineGroup{kLapack, "?potri ?sytrf", "sdcz", ".n"},
    RoutineGroup{kLapack, "?trtrs", "sdcz", "...nk"},
    RoutineGroup{kLapack, "?trtri ?geev", "sdcz", "..n"},
    RoutineGroup{kLapack, "?orgqr", "sd", "mnk"},
    RoutineGroup{kLapack, "?ungqr", "cz", "mnk"},
    RoutineGroup{kLapack, "?gels", "sdcz", ".mnk"},
    RoutineGroup{kLapack, "?gelsd", "sdcz", "mnk"},
    RoutineGroup{kLapack, "?gesvd", "sdcz", "..mn"},
    RoutineGroup{kLapack, "?gesdd", "sdcz", ".mn"},
    RoutineGroup{kLapack, "?syev ?syevd", "sd", "..n"},
    RoutineGroup{kLapack, "?heev ?heevd", "cz", "..n"},
    RoutineGroup{kLapack, "?syevr ?sygvd", "sd", "...n"},
    RoutineGroup{kLapack, "?heevr ?hegvd", "cz", "...n"},
};

using Formula = double (*)(double m, double n, double k);

struct Cost {
  std::string_view names;
  Formula flops;
};

// The leading terms, as in LAPACK Working Note 41. Some level 3 routines have a `side` argument,
// and we know their count only if the matrix is square.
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

std::vector<Routine> ExpandGroups() {
  std::vector<Routine> routines;
  for (const RoutineGroup& group : kGroups) {
    for (const absl::string_view pattern : absl::StrSplit(group.names, ' ')) {
      for (const char precision : std::string_view(group.precisions)) {
        std::string name(pattern);
        std::replace(name.begin(), name.end(), '?', precision);
        routines.push_back({
            .name = name,
            .places = {PlaceOf(group.arguments, 'm'), PlaceOf(group.arguments, 'n'),
                       PlaceOf(group.arguments, 'k')},
            .takes_layout = group.level == kLevel2 || group.level == kLevel3,
            .essential = PlaceOf(group.essential_precisions, precision) != kNoPlace,
            .real_flops = FormulaOf(pattern),
            .complex = precision == 'c' || precision == 'z',
        });
      }
    }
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
  static const std::vector<Routine> kRoutines = ExpandGroups();
  return kRoutines;
}

std::array<int, 3> Routine::Arguments(bool cblas) const {
  std::array<int, 3> arguments = places;
  for (int& place : arguments) {
    if (place != kNoPlace && cblas && takes_layout) ++place;
  }
  return arguments;
}

std::optional<RoutineSpelling> ParseRoutineSpelling(std::string_view symbol) {
  const bool cblas = TakePrefix(symbol, "cblas_");
  const bool wide =
      TakeSuffix(symbol, "_64_") || TakeSuffix(symbol, "64_") || TakeSuffix(symbol, "_64");
  if (cblas) {
    TakeSuffix(symbol, "_sub");
  } else if (!wide && !TakeSuffix(symbol, "_")) {
    return std::nullopt;
  }
  return RoutineSpelling{symbol, cblas, wide};
}

}  // namespace spind
