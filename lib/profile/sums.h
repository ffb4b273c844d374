// Adds one part of a profile to another.
#pragma once

#include "lib/profile/kinds.h"

namespace spind {

void Add(v1::Ledger& sum, const v1::Ledger& more);
void Add(v1::Ledger& sum, State state, double seconds);
void Add(v1::Blocked& sum, const v1::Blocked& more);
void Add(v1::Counters& sum, const v1::Counters& more);
void Add(google::protobuf::RepeatedPtrField<v1::Spin>& sum,
         const google::protobuf::RepeatedPtrField<v1::Spin>& more);
void Add(google::protobuf::RepeatedPtrField<v1::Call>& sum,
         const google::protobuf::RepeatedPtrField<v1::Call>& more);
void Add(google::protobuf::RepeatedPtrField<v1::MpiCount>& sum,
         const google::protobuf::RepeatedPtrField<v1::MpiCount>& more);
void Add(google::protobuf::RepeatedPtrField<v1::Timed>& sum,
         const google::protobuf::RepeatedPtrField<v1::Timed>& more);
void Add(google::protobuf::RepeatedPtrField<v1::Library>& sum,
         const google::protobuf::RepeatedPtrField<v1::Library>& more);
// Keeps only the hottest code, within a limit of size.
void Add(google::protobuf::RepeatedPtrField<v1::Code>& sum,
         const google::protobuf::RepeatedPtrField<v1::Code>& more);
void Add(v1::Runtime& sum, const v1::Runtime& more);
void Add(v1::Lost& sum, const v1::Lost& more);
// Leaves the CPUs and the seconds as they are.
void Add(v1::Allocation& sum, const v1::Allocation& more);

// These add only a message's own amounts. They leave out a process's threads, and a profile's
// processes and spin.
void Add(v1::Thread& sum, const v1::Thread& more);
void Add(v1::Process& sum, const v1::Process& more);
void AddSums(v1::Profile& sum, const v1::Profile& more);

// Adds to a runtime what the process's threads spun in one of its libraries. Spin of an unknown
// kind counts only for "other", as sync spin.
void AddSpinOf(const v1::Process& process, const std::string& library, v1::Runtime& runtime);

}  // namespace spind
