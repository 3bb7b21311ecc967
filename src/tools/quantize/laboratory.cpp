#include "tools/quantize/laboratory.h"

#include <algorithm>
#include <utility>

#include "core/fail.h"
#include "tools/quantize/measure/calibrator.h"
#include "tools/quantize/measure/error_probe.h"
#include "tools/quantize/rewrite/regions.h"

namespace pellucid::quantize {
namespace {

// Each layer's error is measured on one sample, and on more while that has been quick.
constexpr size_t kMostProbedSamples = 8;
constexpr double kProbingNanoseconds = 40e9;

/// The multiplications that take as long as reading or writing an element.
constexpr double kWorkOfElement = 10;

int64_t elements_in(const Feeds& feeds) {
  int64_t elements = 0;
  for (const auto& [name, value] : feeds) elements += value.size();
  return elements;
}

bool may_be_static(const Candidates& candidates) {
  return std::ranges::any_of(candidates.forms, is_static);
}

}  // namespace

Laboratory::Laboratory(const Subject& subject)
    : subject_(subject), rewriter_(subject.network, calibration_) {
  std::vector<Extent> extents;
  {
    const Stepper stepper(subject.network, subject.threads);
    calibrate(stepper);
    extents = extents_in(stepper.run(subject.samples.read(timed_sample_)));
    measure_errors(stepper);
  }
  measure_times(extents);
  measure_borders(extents);
}

void Laboratory::calibrate(const Stepper& stepper) {
  if (!subject_.has_data) return;
  const std::vector<size_t>& samples = subject_.holdout.calibrating();
  Calibrator calibrator(subject_.network);
  std::vector<std::pair<int64_t, size_t>> by_size;
  for (const size_t sample : samples) {
    subject_.progress("calibrating", share_of(by_size.size(), samples.size()));
    const Feeds feeds = subject_.samples.read(sample);
    by_size.emplace_back(elements_in(feeds), sample);
    try {
      calibrator.add(stepper.run(feeds));
    } catch (const Error& error) {
      rethrow_in(subject_.samples.name(sample), error);
    }
  }
  calibration_ = calibrator.result();
  std::ranges::sort(by_size);
  timed_sample_ = by_size[by_size.size() / 2].second;
}

std::vector<Laboratory::Extent> Laboratory::extents_in(const Values& values) const {
  const Network& network = subject_.network;
  std::vector<Extent> extents;
  for (size_t i = 0; i < network.layers().size(); ++i) {
    Extent& extent = extents.emplace_back(Extent{.work = 1});
    const std::optional<Product>& product = network.layers()[i].product;
    if (!product) continue;
    extent.input_size = values.at(product->input()).size();
    const auto results = static_cast<double>(values.at(network.node_of(i).outputs[0]).size());
    extent.work += results * static_cast<double>(product->depth()) +
                   kWorkOfElement * (results + static_cast<double>(extent.input_size));
  }
  return extents;
}

void Laboratory::measure_errors(const Stepper& stepper) {
  std::vector<std::vector<Form>> forms;
  forms.reserve(subject_.candidates.size());
  for (const Candidates& each : subject_.candidates) forms.push_back(each.forms);
  ErrorProbe probe(subject_.network, calibration_, stepper, rewriter_, forms);

  const std::vector<size_t>& samples = subject_.holdout.calibrating();
  const size_t most = std::min(samples.size(), kMostProbedSamples);
  const Tick start = now();
  for (size_t done = 0, planned = 1; done < planned;) {
    const Values plain = stepper.run(subject_.samples.read(samples[done * samples.size() / most]));
    for (size_t layer = 0; layer < forms.size(); ++layer) {
      subject_.progress(
          done == 0 ? "measuring each layer" : "measuring on more samples",
          done == 0 ? share_of(layer, forms.size())
                    : share_of((done - 1) * forms.size() + layer, (planned - 1) * forms.size()));
      probe.add(layer, plain);
    }
    if (done++ > 0) continue;
    const double affordable = kProbingNanoseconds / static_cast<double>(now() - start + 1);
    planned = std::min(most, static_cast<size_t>(affordable));
  }

  for (size_t layer = 0; layer < forms.size(); ++layer) {
    std::vector<Cost>& costs = table_.layers.emplace_back();
    for (const Form form : forms[layer]) {
      costs.push_back({.form = form, .squared_error = probe.squared_error(layer, form)});
    }
  }
}

/// A layer's time in a form is its share of the model in which all have that form. So it is taken
/// with the caches, layouts and fusions of a real run.
void Laboratory::measure_times(const std::vector<Extent>& extents) {
  subject_.progress("timing each form", 0);
  std::vector<double> work;
  work.reserve(extents.size());
  for (const Extent& extent : extents) work.push_back(extent.work);
  const Choice original = original_choice(subject_.network);
  stopwatch_.emplace(
      std::make_unique<Engine>(rewriter_.model(original, Sources::kLayers), subject_.options),
      subject_.samples.read(timed_sample_), std::move(work));
  const LayerTimes& baseline = stopwatch_->baseline_times();
  baseline_time_ = baseline.total();
  table_.rest = baseline.rest;
  trials_.push_back({original, subject_.holdout.check(stopwatch_->baseline()), baseline});

  for (const Form form : kForms) {
    subject_.progress("timing each form", share_of(index_of(form) + 1, kForms.size() + 1));
    const Choice choice = uniform_choice(subject_.candidates, form);
    if (form != Form::kFloat32 && std::ranges::count(choice, form) == 0) continue;
    Trial& trial = find_or_try(choice);
    if (!trial.uniform) trial.uniform = form;
    // Other steps change too, as when one rounds its result for the next.
    const LayerTimes& times = trial.times;
    const double share =
        std::max(0.0, times.total() - baseline.rest + 1) / (times.total() - times.rest + 1);
    for (size_t layer = 0; layer < choice.size(); ++layer) {
      if (choice[layer] != form) continue;
      std::ranges::find(table_.layers[layer], form, &Cost::form)->time =
          share * times.layers[layer];
    }
  }
}

void Laboratory::measure_borders(const std::vector<Extent>& extents) {
  std::vector<int64_t> sizes;
  sizes.reserve(extents.size());
  for (const Extent& extent : extents) sizes.push_back(extent.input_size);
  const std::vector<double> times = conversion_times(sizes, subject_.options);
  const std::vector<std::vector<size_t>> feeding = feeding_layers(subject_.network);
  for (size_t to = 0; to < feeding.size(); ++to) {
    for (const size_t from : feeding[to]) {
      // The borders that are always there are in the layers' times.
      if (!may_be_static(subject_.candidates[from]) || !may_be_static(subject_.candidates[to]) ||
          calibration_.smoothings.contains(subject_.network.layers()[to].product.value().input())) {
        continue;
      }
      table_.borders.push_back({from, to, times[to] / static_cast<double>(feeding[to].size())});
    }
  }
}

Trial& Laboratory::find_or_try(const Choice& choice) {
  const auto found = std::ranges::find(trials_, choice, &Trial::choice);
  if (found != trials_.end()) return *found;
  const Engine engine(rewriter_.model(choice, Sources::kLayers), subject_.options);
  return trials_.emplace_back(
      Trial{choice, subject_.holdout.check(engine), stopwatch_.value().measure(engine)});
}

}  // namespace pellucid::quantize
