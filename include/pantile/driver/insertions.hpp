// The passes that a user puts into a pipeline.
#pragma once

#include <pantile/core/text.hpp>
#include <pantile/driver/compile.hpp>

#include <mlir/Pass/PassManager.h>

#include <map>

namespace pantile::detail {

/// Makes upstream's passes and dialects known, and those of the job's plugins.
void register_passes(const request& job, mlir::MLIRContext& context);
/// Refuses text that is no pipeline.
std::unique_ptr<mlir::PassManager> parse_passes(std::string_view text, mlir::MLIRContext& context);

class insertions {
 public:
  struct entry : inserted_pass {
    bool is_registered = false;  ///< It was given by name.
  };

  /// Each pass of a list becomes one of its own, so that each gets a verdict.
  insertions(const request& job, mlir::MLIRContext& context) {
    if (!job.passes.empty() || !job.plugins.empty()) register_passes(job, context);
    for (const inserted_pass& given : job.passes) {
      if (given.name.empty() || given.name.find('\n') != std::string::npos)
        refuse("the pass to insert after {} needs a name of one line", given.after);
      if (given.run) waiting_.push_back({given});
      for (const std::string& text : given.run ? std::vector<std::string>() : elements_of(given.name)) {
        const std::shared_ptr manager = parse_passes(text, context);
        waiting_.push_back({{given.after, text,
                             [manager](mlir::Operation* module) {
                               if (mlir::failed(manager->run(module))) fail("it reported an error");
                             }},
                            true});
      }
    }
  }

  /// Removes and returns those that follow a pass which has just run.
  std::vector<entry> take_after(std::string_view pass) {
    const int count = ++runs_[std::string(pass)];
    const std::string numbered = fmt::format("{}#{}", pass, count);
    seen_.emplace_back(count == 1 ? pass : numbered);
    const auto is_due = [&](const inserted_pass& each) { return each.after == numbered || each.after == seen_.back(); };
    std::vector<entry> taken;
    std::ranges::copy_if(waiting_, std::back_inserter(taken), is_due);
    std::erase_if(waiting_, is_due);
    return taken;
  }

  /// The next pass holds on to ops that this one leaves.
  void forbid(std::string_view pass) const {
    for (const inserted_pass& each : waiting_) {
      if (each.after == pass || each.after == fmt::format("{}#1", pass))
        refuse(
            "nothing can be inserted after {}, since the next pass works from its notes; insert {} before or after "
            "both",
            pass, each.name);
    }
  }

  void require_all_taken() const {
    if (!waiting_.empty())
      refuse("{} cannot go after '{}'; choose from {}", waiting_.front().name, waiting_.front().after,
             join(seen_, ", "));
  }

 private:
  static std::vector<std::string> elements_of(std::string_view pipeline) {
    std::vector<std::string> elements(1);
    int depth = 0;
    for (const char letter : pipeline) {
      depth += letter == '(' || letter == '{' ? 1 : letter == ')' || letter == '}' ? -1 : 0;
      if (letter == ',' && depth == 0) {
        elements.emplace_back();
      } else if (letter != ' ' || depth > 0) {
        elements.back() += letter;
      }
    }
    return elements;
  }

  std::vector<entry> waiting_;
  std::map<std::string, int> runs_;
  std::vector<std::string> seen_;
};

}  // namespace pantile::detail
