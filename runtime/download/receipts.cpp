// A receipt is an archive's MD5 and its members' names, each ended by a zero byte. A retired
// receipt stays on the disk until its members are gone, so a later call finishes an interrupted
// removal.

#include "runtime/download/receipts.h"

#include <algorithm>
#include <fstream>
#include <ranges>
#include <vector>

#include "runtime/base/files.h"
#include "runtime/download/md5.h"

namespace fleet::download {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kCurrent = "receipts";
constexpr std::string_view kRetired = "retired";

struct Receipt {
  explicit Receipt(const fs::path &file) {
    std::ifstream in(file, std::ios::binary);
    std::getline(in, md5, '\0');
    for (std::string name; std::getline(in, name, '\0');) members.push_back(name);
  }

  std::string md5;
  std::vector<std::string> members;
};

/// The members in all the receipts below `folder`.
std::set<std::string> membersIn(const fs::path &folder) {
  std::set<std::string> names;
  for (const fs::directory_entry &entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    const Receipt receipt(entry.path());
    names.insert(receipt.members.begin(), receipt.members.end());
  }
  return names;
}

}  // namespace

bool Receipts::isUnpacked(const ListedFile &archive) const {
  const Receipt receipt(folder_.kept(kCurrent, archive.name));
  return receipt.md5 == archive.md5 &&
         std::ranges::all_of(receipt.members, [&](const std::string &name) {
           return fs::exists(fs::symlink_status(folder_.root() / name));
         });
}

void Receipts::record(const ListedFile &archive, std::span<const StagedFile> members) const {
  std::string receipt = archive.md5 + '\0';
  for (const StagedFile &member : members) receipt.append(member.name).push_back('\0');
  writeFile(folder_.kept(kCurrent, archive.name), receipt);
}

void Receipts::retire(const std::string &archive) const {
  const fs::path receipt = folder_.kept(kCurrent, archive);
  if (fs::is_regular_file(receipt)) fs::rename(receipt, folder_.kept(kRetired, md5OfFile(receipt)));
}

void Receipts::removeRetired(std::set<std::string> unlisted,
                             const std::set<std::string> &listed) const {
  const fs::path retired = folder_.kept(kRetired, "");
  unlisted.merge(membersIn(retired));
  if (!unlisted.empty()) {
    std::set<std::string> wanted = membersIn(folder_.kept(kCurrent, ""));
    wanted.insert(listed.begin(), listed.end());
    for (const std::string &name : std::views::reverse(unlisted)) folder_.remove(name, wanted);
  }
  fs::remove_all(retired);
}

}  // namespace fleet::download
