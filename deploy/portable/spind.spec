# deploy/package gives the version, and a tree that is built already.
Name: spind
Version: %{spind_version}
Release: 1
Summary: Shows where threads' time goes: work, spin, runqueue or blocked
Group: System/Monitoring
License: LicenseRef-not-chosen
Requires(pre): /usr/sbin/useradd
Suggests: curl munge openssl

# The bundled libraries are private. These formats are those that the rpm of RHEL 8 reads.
%global __provides_exclude_from ^/usr/lib/spind/
%global __requires_exclude ^lib([^cdmpr]|c[^.]|d[^l]|m[^.]|p[^t]|r[^te]|re[^s])
%global _binary_payload w6.xzdio
%global _build_id_links none
%global _build_name_fmt %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm
%global __os_install_post %{nil}

%description
An eBPF daemon and its client, for finding out why an HPC job is slow. They
tell busy-waiting from work, in running jobs, with no rebuild.

%install
mkdir -p %{buildroot}/usr
cp -a %{tree}/. %{buildroot}/usr
mv %{buildroot}/usr/etc %{buildroot}/etc

%pre
getent passwd spind > /dev/null ||
    useradd --system --user-group --home-dir /var/lib/spind --shell /sbin/nologin spind

%post
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload
    # An upgrade leaves the service as the administrator had it.
    if [ "$1" -eq 1 ]; then systemctl enable --now spind.service; else systemctl try-restart spind.service; fi
elif [ "$1" -eq 1 ] && command -v systemctl > /dev/null; then
    systemctl enable spind.service
fi || echo "spind did not start: see journalctl -u spind" >&2

%preun
if [ "$1" -eq 0 ] && command -v systemctl > /dev/null; then
    systemctl disable spind.service || :
    [ ! -d /run/systemd/system ] || systemctl stop spind.service || :
fi

%postun
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :

%files
%dir /etc/spind
%config(noreplace) /etc/spind/spind.toml
/usr/bin/spinctl
/usr/sbin/spind
/usr/sbin/spind-certs
/usr/lib/spind
/usr/lib/systemd/system/spind.service
/usr/lib/sysusers.d/spind.conf
/usr/share/spind
/usr/share/bash-completion/completions/spinctl
/usr/share/zsh/site-functions/_spinctl
%doc /usr/share/man/man*/*
%doc /usr/share/doc/spind
