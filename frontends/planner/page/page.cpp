#include "frontends/planner/page/page.h"

#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "llvm/ADT/StringExtras.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "runtime/base/fail.h"
#include "runtime/base/files.h"

namespace fleet::planner {
namespace {

using Cells = std::vector<std::string>;

constexpr std::string_view kStyle = R"(
body { font: 15px/1.45 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; color: #1c2330 }
table { border-collapse: collapse; width: 100% }
th, td { text-align: left; vertical-align: top; padding: .3rem .7rem; border-bottom: 1px solid #d9dee7; overflow-wrap: anywhere }
th { background: #f1f4f9; overflow-wrap: normal } h2 { margin-top: 2rem } svg { max-width: 100%; font-size: 13px }
rect { fill: #e7effc; stroke: #3566b5 } .flow { fill: none; stroke: #3566b5; marker-end: url(#head) }
)";

std::string escaped(std::string_view text) {
  std::string html;
  llvm::raw_string_ostream stream(html);
  llvm::printHTMLEscaped(text, stream);
  return html;
}

std::string spellBytes(double bytes) {
  if (bytes < 0x1p10) return fmt::format("{:.0f} B", bytes);
  return bytes < 0x1p20 ? fmt::format("{:.1f} KiB", bytes / 0x1p10)
                        : fmt::format("{:.1f} MiB", bytes / 0x1p20);
}

std::string spellSeconds(double seconds) { return fmt::format("{:.2f} ms", seconds * 1e3); }

/// Writes an HTML table. The first row has the headings. All cells are text.
std::string table(std::string_view id, std::string_view title, const std::vector<Cells> &rows) {
  std::string html = fmt::format("<h2>{}</h2>\n<table id=\"{}\">\n", title, id);
  for (const Cells &row : rows) {
    html += "<tr>";
    for (const std::string &cell : row)
      html += fmt::format("<{0}>{1}</{0}>", &row == rows.data() ? "th" : "td", escaped(cell));
    html += "</tr>\n";
  }
  return html + "</table>\n";
}

/// Draws the roles one below another, with an arc for each direction in which they send.
std::string drawRoles(const Forecast &forecast) {
  constexpr int kPitch = 64, kHeight = 46, kLeft = 230, kWidth = 440, kBulge = 44;
  const auto &roles = forecast.roles;
  std::string svg = fmt::format(
      R"(<h2>Roles</h2><svg role="img" aria-label="The roles and their messages" viewBox="0 0 {0} {1}" width="{0}">)"
      R"(<marker id="head" markerWidth="8" markerHeight="8" refX="8" refY="4" orient="auto"><path d="M0 0L8 4L0 8z" fill="#3566b5"/></marker>)",
      2 * kLeft + kWidth, roles.size() * kPitch);
  for (int from = 0; from < std::ssize(roles); ++from) {
    const Forecast::Role &role = roles[from];
    double shared = 0;
    for (const auto &[name, bytes] : role.collectives) shared += bytes;
    svg += fmt::format(
        R"(<rect x="{}" y="{}" width="{}" height="{}" rx="6"/><text x="{}" y="{}" text-anchor="middle">{} × {}: {} each{}</text>)",
        kLeft, from * kPitch + 1, kWidth, kHeight, kLeft + kWidth / 2,
        from * kPitch + kHeight / 2 + 5, role.count, escaped(role.name), spellBytes(role.peakBytes),
        shared > 0 ? ", and " + spellBytes(shared) + " in collectives" : "");
    for (const auto &[peer, bytes] : role.sent) {
      const auto to =
          static_cast<int>(std::ranges::find(roles, peer, &Forecast::Role::name) - roles.begin());
      const int side = to > from ? kLeft + kWidth : kLeft;
      const int sign = to > from ? 1 : -1;
      const int tip = side + sign * std::min(kBulge + 16 * (std::abs(to - from) - 1), kLeft / 2);
      const int start = from * kPitch + kHeight / 2 + 6 * sign;
      const int end = to * kPitch + kHeight / 2 - 6 * sign;
      svg += fmt::format(
          R"(<path class="flow" d="M{0} {1}C{2} {1} {2} {3} {0} {3}"/><text x="{2}" y="{4}" text-anchor="{5}">{6}</text>)",
          side, start, tip, end, (start + end) / 2 + 4, sign > 0 ? "start" : "end",
          spellBytes(bytes));
    }
  }
  return svg + "</svg>\n";
}

std::vector<Cells> listFlows(const Forecast &forecast) {
  std::vector<Cells> rows = {{"From each process of", "What", "Each step"}};
  for (const Forecast::Role &role : forecast.roles) {
    for (const auto &[peer, bytes] : role.sent)
      rows.push_back({role.name, "messages to " + peer, spellBytes(bytes)});
    for (const auto &[name, bytes] : role.collectives)
      rows.push_back({role.name, name, spellBytes(bytes)});
  }
  return rows;
}

std::vector<Cells> compareWithTrace(const Forecast &forecast, const std::string &trace) {
  std::vector<Cells> rows = {{"Process", "Step: predicted", "measured", "Computing: predicted",
                              "measured", "Memory: predicted", "measured"}};
  std::map<std::string, Cells> measured;
  try {
    const auto all = trace.empty()
                         ? nlohmann::json::array()
                         : nlohmann::json::parse(readFile(trace)).at("otherData").at("processes");
    for (const nlohmann::json &process : all) {
      const nlohmann::json &times = process.at("ms_per_step");
      const double compute = times.at("compute");
      const double step =
          compute + times.at("data").get<double>() + times.at("peers").get<double>();
      measured[process.at("name")] = {spellSeconds(step / 1e3), spellSeconds(compute / 1e3),
                                      spellBytes(process.at("peak_bytes").at("resident"))};
    }
  } catch (const nlohmann::json::exception &error) {
    fail("{} is not a trace of --profile: {}", trace, error.what());
  }
  std::size_t processes = 0;
  for (const Forecast::Role &role : forecast.roles) {
    const std::string name = fmt::format("{} {}", role.isServer ? "server" : "trainer", role.first);
    const Cells seen = measured.try_emplace(name, Cells(3, "–")).first->second;
    rows.push_back({name, spellSeconds(forecast.stepSeconds), seen[0],
                    spellSeconds(role.computeSeconds), seen[1], spellBytes(role.peakBytes),
                    seen[2]});
    processes += role.count;
  }
  if (!trace.empty() && measured.size() != processes)
    fail("{} is the trace of another job than this one of {} processes", trace, processes);
  return rows;
}

std::vector<Cells> listVariables(mlir::ModuleOp program) {
  std::vector<Cells> rows = {{"Variable", "Kind", "Role", "Each process has", "Divided over"}};
  for (ir::RoleOp role : program.getOps<ir::RoleOp>()) {
    for (ir::VarOp var : role.getOps<ir::VarOp>()) {
      Cells axes;
      if (const auto cuts = var->getAttrOfType<mlir::ArrayAttr>(ir::kCutsAttr)) {
        for (const auto cut : cuts.getAsRange<ir::CutAttr>()) axes.push_back(cut.getAxis().str());
      }
      const bool isRemote = var.getTable() && var.getTableAttr().getRemote();
      rows.push_back({var.getName().str(), stringifyEnum(var.getKind()).str(), role.getName().str(),
                      isRemote ? "the rows of a step" : ir::describe(ir::shapeOf(var.getType())),
                      isRemote ? "servers" : fmt::format("{}", fmt::join(axes, ", "))});
    }
  }
  return rows;
}

/// Adds a row for each pass, with the ops that have become more or fewer.
class OpCounter : public mlir::PassInstrumentation {
 public:
  OpCounter(mlir::Operation *program, std::vector<Cells> &rows)
      : before_(count(program)), rows_(rows) {}

  void runAfterPass(mlir::Pass *pass, mlir::Operation *program) override {
    std::map<std::string, int> changes = count(program);
    int total = 0;
    for (const auto &[name, number] : changes) total += number;
    for (const auto &[name, number] : std::exchange(before_, changes)) changes[name] -= number;
    Cells parts;
    for (const auto &[name, change] : changes) {
      if (change != 0) parts.push_back(fmt::format("{:+} {}", change, name));
    }
    rows_.push_back({pass->getArgument().str(), std::to_string(total),
                     fmt::format("{}", fmt::join(parts, ", "))});
  }

 private:
  static std::map<std::string, int> count(mlir::Operation *program) {
    std::map<std::string, int> counts;
    program->walk([&](mlir::Operation *op) { ++counts[op->getName().stripDialect().str()]; });
    return counts;
  }

  std::map<std::string, int> before_;
  std::vector<Cells> &rows_;
};

}  // namespace

std::string verdictOn(const Candidate &candidate, const Candidate &first) {
  if (!candidate.forecast) return candidate.refusal.substr(0, candidate.refusal.find('\n'));
  if (!candidate.fits()) return "needs " + spellBytes(candidate.forecast->excessBytes) + " more";
  if (&candidate == &first) return "chosen";
  const double slower = candidate.seconds() / first.seconds() - 1;
  return slower < 0.005 ? "no clear gain over a simpler one"
                        : fmt::format("{:.0f}% slower", 100 * slower);
}

std::string writePage(const frontend::Graph &source, const Ranking &ranking,
                      const std::string &title, const std::string &trace) {
  const Candidate &first = ranking.simulated.front();
  if (!first.forecast) throw CompileError(first.refusal);
  const Forecast &forecast = *first.forecast;
  const mlir::OwningOpRef<mlir::ModuleOp> program = source.source().clone();
  std::vector<Cells> passes = {{"Pass", "Ops after it", "Change"}};
  mlir::PassManager pm(program.get().getContext());
  llvm::cantFail(passes::buildMinimizePipeline(pm, frontend::toProto(first.distribution.strategy),
                                               first.distribution.size, ir::stageOf(*program)));
  pm.addInstrumentation(std::make_unique<OpCounter>(*program, passes));
  source.check([&] { return pm.run(*program); });

  std::vector<Cells> candidates = {{"Strategy", "Predicted batch", "Predicted memory", "Verdict"}};
  for (const Candidate &each : ranking.simulated) {
    candidates.push_back({each.summary, each.forecast ? spellSeconds(each.seconds()) : "",
                          each.forecast ? spellBytes(each.forecast->peakOfTrainers()) : "",
                          verdictOn(each, first)});
  }
  return fmt::format(
             "<!DOCTYPE html>\n<html lang=\"en\"><head><meta "
             "charset=\"utf-8\"><title>{0}</title><style>{1}</style></head>\n"
             "<body><h1>{0}</h1>\n<p>{2} trainer(s) and {3} server(s): {4}</p>\n",
             escaped(title), kStyle, first.distribution.size.trainers,
             first.distribution.size.servers, escaped(first.summary)) +
         drawRoles(forecast) +
         table("times", "Time and memory", compareWithTrace(forecast, trace)) +
         table("flows", "What flows", listFlows(forecast)) +
         (ranking.considered > 1 ? table("strategies", "Strategies", candidates) : "") +
         table("passes", "Passes", passes) +
         table("variables", "Variables", listVariables(*program)) + "</body></html>\n";
}

}  // namespace fleet::planner
