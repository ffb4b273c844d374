// Saved profiles. docs/profiles.md has the format.
#pragma once

#include <string>

#include "lib/base/status.h"
#include "spind/v1/profile.pb.h"

namespace spind {

std::string EncodeProfile(const v1::Profile& profile);

// Whether the views can trust the profile's numbers and the references in its stacks.
bool IsSound(const v1::Profile& profile);

// A failure's message is a sentence with no subject, to follow the file's name.
absl::StatusOr<v1::Profile> DecodeProfile(std::string_view bytes);

absl::StatusOr<v1::Profile> LoadProfile(const std::string& path);

}  // namespace spind
