{{- /* A template, since Helm never upgrades what is in a chart's crds/. */ -}}
{{ .Files.Get "files/provisioningplans.yaml" }}
