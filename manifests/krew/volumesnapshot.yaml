# A template for krew-release-bot, which fills in the tag and each archive's checksum. Replace OWNER first.
# Each archive holds the four kubectl programs and LICENSE at its top.
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: volumesnapshot
spec:
  version: {{ .TagName }}
  homepage: https://github.com/OWNER/snapwarden
  shortDescription: Take, explain, restore and verify snapshots
  description: |
    Takes CSI volume snapshots and group snapshots, says what one waits for and
    how to fix that, restores it to a new claim, and asks for a restore drill.
    All but the drills work with any snapshot controller.
  caveats: |
    krew links one program for each plugin, so take snapshots with
      kubectl volumesnapshot create
      kubectl volumesnapshot create-group
    For `kubectl create volumesnapshot` and for completion, copy the other
    programs from ~/.krew/store/volumesnapshot/ to a folder on your PATH.
  platforms:
  - selector:
      matchLabels: {os: linux, arch: amd64}
    {{ addURIAndSha "https://github.com/OWNER/snapwarden/releases/download/{{ .TagName }}/kubectl-volumesnapshot-linux-amd64.tar.gz" .TagName }}
    bin: kubectl-volumesnapshot
  - selector:
      matchLabels: {os: linux, arch: arm64}
    {{ addURIAndSha "https://github.com/OWNER/snapwarden/releases/download/{{ .TagName }}/kubectl-volumesnapshot-linux-arm64.tar.gz" .TagName }}
    bin: kubectl-volumesnapshot
  - selector:
      matchLabels: {os: darwin, arch: amd64}
    {{ addURIAndSha "https://github.com/OWNER/snapwarden/releases/download/{{ .TagName }}/kubectl-volumesnapshot-darwin-amd64.tar.gz" .TagName }}
    bin: kubectl-volumesnapshot
  - selector:
      matchLabels: {os: darwin, arch: arm64}
    {{ addURIAndSha "https://github.com/OWNER/snapwarden/releases/download/{{ .TagName }}/kubectl-volumesnapshot-darwin-arm64.tar.gz" .TagName }}
    bin: kubectl-volumesnapshot
