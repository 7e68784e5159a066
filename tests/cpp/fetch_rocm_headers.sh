#!/usr/bin/env bash
# Unpacks AMD's headers, as Debian packages them, into a folder. Needs apt, and installs nothing.
set -euo pipefail
folder=$(realpath -m "$1")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

# Both suites roll, so no version is pinned. The newer ROCm is in `experimental`.
mkdir -p lists/partial empty "$folder"
key=/usr/share/keyrings/debian-archive-keyring.gpg
for suite in experimental sid; do
  echo "deb [signed-by=$key] http://deb.debian.org/debian $suite main"
done >sources.list
private=(-qq -o "Dir::Etc::SourceList=$work/sources.list" -o "Dir::Etc::SourceParts=$work/empty"
         -o "Dir::State::Lists=$work/lists" -o Dir::State::Status=/dev/null -o "Dir::Cache=$work"
         -o "APT::Sandbox::User=$(id -un)")
apt-get "${private[@]}" update
apt-get "${private[@]}" -t experimental download \
  libamdhip64-dev libhipblas-common-dev libhipblaslt-dev librocblas-dev
for package in *.deb; do dpkg -x "$package" "$folder"; done
