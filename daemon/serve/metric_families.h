#pragma once

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <map>
#include <sstream>

namespace spind {

using Labels = std::vector<prometheus::ClientMetric::Label>;

// Metrics on their way to Prometheus's text format.
class Families {
 public:
  // A metric whose name ends in _total is a counter. Any other is a gauge.
  void Add(const std::string& name, const char* help, Labels labels, double value) {
    prometheus::MetricFamily& family = families_[name];
    family.name = "spind_" + name;
    family.help = help;
    family.type =
        name.ends_with("_total") ? prometheus::MetricType::Counter : prometheus::MetricType::Gauge;
    prometheus::ClientMetric& metric = family.metric.emplace_back();
    metric.label = std::move(labels);
    metric.counter.value = metric.gauge.value = value;
  }

  std::string Text() {
    std::vector<prometheus::MetricFamily> all;
    all.reserve(families_.size());
    for (auto& [name, family] : families_) all.push_back(std::move(family));
    std::ostringstream text;
    prometheus::TextSerializer().Serialize(text, all);
    return text.str();
  }

 private:
  std::map<std::string, prometheus::MetricFamily> families_;
};

}  // namespace spind
