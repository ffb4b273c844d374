#include "daemon/reader/sites.h"

#include "daemon/base/packet.h"
#include "daemon/reader/architecture.h"

namespace spind {

internal::CodeFacts FactsAt(ElfFile& file, Address address, bool is_return) {
  internal::CodeFacts facts;
  if (const auto loop = FindPollLoop(file, address + (is_return ? 1 : 0), is_return)) {
    facts.set_polls(true);
    facts.set_timed(loop->timed);
    for (const Address one : loop->instructions)
      facts.add_loop(static_cast<int32_t>(one - address));
  } else if (!is_return) {
    facts.set_at_pause(IsAtPause(file, address));
    facts.set_computes(IsInWorkingLoop(file, address));
  }
  return facts;
}

void PieceWriter::Add(ElfFile& file, CfiFunction function, bool is_return, internal::Name& name,
                      internal::Reply& reply) {
  constexpr uint64_t kPieceBytes = 4096;
  const Address address = name.address();
  if (address < function.start || address >= function.end) return;
  if (is_return && !FindPollLoop(file, address + 1, true)) return;

  if (function.end - function.start > kPieceBytes) {
    const auto [entry, is_new] = cuts_.try_emplace(function.start);
    if (is_new) entry->second = CutBetweenInstructions(file, function, kPieceBytes);
    const auto next = std::ranges::upper_bound(entry->second, address);
    if (next == entry->second.begin() || next == entry->second.end()) return;
    function = {*std::prev(next), *next};
  }
  const std::span<const uint8_t> code = file.CodeFrom(function.start);
  const auto& pieces = reply.pieces();
  name.set_piece(std::ranges::find(pieces, function.start, &internal::Piece::address) -
                 pieces.begin() + 1);
  if (std::cmp_less_equal(name.piece(), pieces.size())) return;
  internal::Piece& piece = *reply.add_pieces();
  piece.set_address(function.start);
  piece.set_instructions(code.data(), std::min(code.size(), function.end - function.start));
}

void FitInPacket(internal::Reply& reply) {
  const auto fits = [&] { return reply.ByteSizeLong() < kMaxPacketBytes; };
  while (!reply.pieces().empty() && !fits()) reply.mutable_pieces()->RemoveLast();
  for (int i = 0; i < reply.names_size() && !fits(); ++i) reply.mutable_names(i)->clear_inlined();
}

}  // namespace spind
