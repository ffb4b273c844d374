#include "daemon/serve/tls_folder.h"

#include <fmt/format.h>
#include <gnutls/x509.h>

#include "absl/cleanup/cleanup.h"
#include "lib/base/fd.h"

namespace spind {
namespace {

gnutls_datum_t DatumOf(const std::string& text) {
  return {reinterpret_cast<unsigned char*>(const_cast<char*>(text.data())),
          static_cast<unsigned>(text.size())};
}

}  // namespace

absl::StatusOr<TlsFolder> TlsFolder::Load(const std::string& path) {
  constexpr size_t kMaxPemBytes = 1 << 20;
  const auto mistake = [](const std::string& what) {
    return absl::InvalidArgumentError(
        what + ". The TLS folder must hold ca.pem, cert.pem and key.pem, which spind-certs makes");
  };
  TlsFolder folder;
  for (const auto& [name, text] :
       {std::pair("/ca.pem", &folder.ca), {"/cert.pem", &folder.cert}, {"/key.pem", &folder.key}}) {
    auto read = ReadFile(path + name, kMaxPemBytes);
    if (!read.ok()) return mistake(MessageOf(SystemError("cannot read " + path + name)));
    *text = *std::move(read);
  }
  gnutls_certificate_credentials_t credentials = nullptr;
  if (gnutls_certificate_allocate_credentials(&credentials) < 0)
    return absl::InternalError("out of memory");
  const absl::Cleanup free = [&] { gnutls_certificate_free_credentials(credentials); };
  const gnutls_datum_t ca = DatumOf(folder.ca);
  const gnutls_datum_t cert = DatumOf(folder.cert);
  const gnutls_datum_t key = DatumOf(folder.key);
  if (gnutls_certificate_set_x509_trust_mem(credentials, &ca, GNUTLS_X509_FMT_PEM) <= 0)
    return mistake(path + "/ca.pem has no certificate");
  if (const int error =
          gnutls_certificate_set_x509_key_mem(credentials, &cert, &key, GNUTLS_X509_FMT_PEM);
      error < 0)
    return mistake(
        fmt::format("cannot use {}/cert.pem with its key.pem ({})", path, gnutls_strerror(error)));
  return folder;
}

bool TlsFolder::IsFor(const std::string& host) const {
  gnutls_x509_crt_t parsed = nullptr;
  if (gnutls_x509_crt_init(&parsed) < 0) return false;
  const absl::Cleanup free = [&] { gnutls_x509_crt_deinit(parsed); };
  const gnutls_datum_t text = DatumOf(cert);
  return gnutls_x509_crt_import(parsed, &text, GNUTLS_X509_FMT_PEM) == 0 &&
         gnutls_x509_crt_check_hostname(parsed, host.c_str()) != 0;
}

}  // namespace spind
