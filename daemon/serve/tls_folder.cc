#include "daemon/serve/tls_folder.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <gnutls/x509.h>

#include <span>

#include "absl/cleanup/cleanup.h"
#include "lib/base/fd.h"

namespace spind {
namespace {

constexpr size_t kMaxPemBytes = 1 << 20;

gnutls_datum_t DatumOf(const std::string& text) {
  return {reinterpret_cast<unsigned char*>(const_cast<char*>(text.data())),
          static_cast<unsigned>(text.size())};
}

// The certificates in a text. There are none if any is damaged.
class Certificates {
 public:
  explicit Certificates(const std::string& text) {
    const gnutls_datum_t datum = DatumOf(text);
    const bool is_der = text.starts_with("\x30\x82");
    if (gnutls_x509_crt_list_import2(&list_, &count_, &datum,
                                     is_der ? GNUTLS_X509_FMT_DER : GNUTLS_X509_FMT_PEM, 0) < 0)
      list_ = nullptr, count_ = 0;
  }
  Certificates(const Certificates&) = delete;
  Certificates& operator=(const Certificates&) = delete;
  ~Certificates() {
    std::ranges::for_each(all(), gnutls_x509_crt_deinit);
    gnutls_free(static_cast<void*>(list_));
  }

  std::span<gnutls_x509_crt_t> all() const { return {list_, count_}; }

 private:
  gnutls_x509_crt_t* list_ = nullptr;
  unsigned count_ = 0;
};

std::array<unsigned char, 32> KeyIdOf(gnutls_x509_crt_t certificate) {
  std::array<unsigned char, 32> id{};
  size_t size = id.size();
  gnutls_x509_crt_get_key_id(certificate, GNUTLS_KEYID_USE_SHA256, id.data(), &size);
  return id;
}

absl::Status MistakeInFolder(const std::string& what) {
  return absl::InvalidArgumentError(
      what + ". The TLS folder must hold ca.pem, cert.pem and key.pem, which spind-certs makes");
}

absl::Status CheckKey(const TlsFolder& folder, const std::string& path) {
  gnutls_certificate_credentials_t credentials = nullptr;
  if (gnutls_certificate_allocate_credentials(&credentials) < 0)
    return absl::InternalError("out of memory");
  const absl::Cleanup free = [&] { gnutls_certificate_free_credentials(credentials); };
  const gnutls_datum_t cert = DatumOf(folder.cert);
  const gnutls_datum_t key = DatumOf(folder.key);
  const int error =
      gnutls_certificate_set_x509_key_mem(credentials, &cert, &key, GNUTLS_X509_FMT_PEM);
  if (error >= 0) return absl::OkStatus();
  return MistakeInFolder(
      fmt::format("cannot use {}/cert.pem with its key.pem ({})", path, gnutls_strerror(error)));
}

absl::Status CheckDates(gnutls_x509_crt_t certificate, const std::string& file) {
  const std::time_t from = gnutls_x509_crt_get_activation_time(certificate);
  const std::time_t until = gnutls_x509_crt_get_expiration_time(certificate);
  if (std::time(nullptr) > until)
    return absl::InvalidArgumentError(fmt::format(
        "{} expired at {:%F %T} UTC. Make a new one with spind-certs", file, fmt::gmtime(until)));
  if (std::time(nullptr) < from)
    return absl::InvalidArgumentError(fmt::format(
        "{} is not valid until {:%F %T} UTC. Check this node's clock", file, fmt::gmtime(from)));
  return absl::OkStatus();
}

}  // namespace

std::string TlsFolder::ReadWithdrawn(const std::string& path) {
  const auto read = ReadFile(path + "/withdrawn.pem", kMaxPemBytes);
  return absl::IsNotFound(read.status()) ? "" : read.value_or("unreadable");
}

absl::StatusOr<TlsFolder> TlsFolder::Read(const std::string& path) {
  TlsFolder folder{.withdrawn = ReadWithdrawn(path)};
  for (const auto& [name, text] :
       {std::pair("/ca.pem", &folder.ca), {"/cert.pem", &folder.cert}, {"/key.pem", &folder.key}}) {
    auto read = ReadFile(path + name, kMaxPemBytes);
    if (!read.ok()) return MistakeInFolder("cannot read " + MessageOf(read.status()));
    *text = *std::move(read);
  }
  return folder;
}

absl::StatusOr<std::time_t> TlsFolder::Check(const std::string& path) const {
  const Certificates authorities(ca);
  if (authorities.all().empty()) return MistakeInFolder(path + "/ca.pem has no certificate");
  RETURN_IF_ERROR(CheckKey(*this, path));
  if (!withdrawn.empty() && Certificates(withdrawn).all().empty())
    return absl::InvalidArgumentError(
        path +
        "/withdrawn.pem is damaged or cannot be read, so every monitor is refused. Copy it again");
  const Certificates chain(cert);
  std::time_t expires = std::numeric_limits<std::time_t>::max();
  for (gnutls_x509_crt_t one : chain.all()) {
    RETURN_IF_ERROR(CheckDates(one, path + "/cert.pem"));
    expires = std::min(expires, gnutls_x509_crt_get_expiration_time(one));
  }
  absl::Status why_not = absl::InvalidArgumentError(fmt::format(
      "no authority in {0}/ca.pem signed {0}/cert.pem. Copy both from one folder of spind-certs",
      path));
  for (gnutls_x509_crt_t authority : authorities.all()) {
    unsigned faults = 0;
    if (gnutls_x509_crt_list_verify(chain.all().data(), chain.all().size(), &authority, 1, nullptr,
                                    0, GNUTLS_VERIFY_DISABLE_TIME_CHECKS, &faults) < 0 ||
        faults != 0)
      continue;
    why_not = CheckDates(authority, path + "/ca.pem");
    if (why_not.ok()) return std::min(expires, gnutls_x509_crt_get_expiration_time(authority));
  }
  return why_not;
}

bool TlsFolder::IsFor(const std::string& host) const {
  const Certificates chain(cert);
  return !chain.all().empty() && gnutls_x509_crt_check_hostname(chain.all()[0], host.c_str()) != 0;
}

bool TlsFolder::HasWithdrawn(const std::string& certificate) const {
  if (withdrawn.empty()) return false;
  const Certificates shown(certificate);
  const Certificates listed(withdrawn);
  return shown.all().empty() || listed.all().empty() ||
         std::ranges::count(listed.all(), KeyIdOf(shown.all()[0]), KeyIdOf) > 0;
}

}  // namespace spind
