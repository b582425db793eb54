{{- /* Templates, not helm's crds/ folder, so that each part brings its own and `helm upgrade` upgrades them. */}}
{{- $foreign := dict "ipam" .Values.ipam.claimCRDs "hotplug" .Values.hotplug.networkCRD }}
{{- range $path, $_ := .Files.Glob "definitions/*/*/*.yaml" }}
  {{- $owner := index (splitList "/" $path) 1 }}
  {{- $part := index (splitList "/" $path) 2 }}
  {{- $crd := $.Files.Get $path | fromYaml }}
  {{- $wanted := (get $.Values $part).enabled }}
  {{- if and $wanted (eq $owner "foreign") }}
    {{- $live := lookup $crd.apiVersion $crd.kind "" $crd.metadata.name }}
    {{- /* Once its real owner has put the full definition in its place, it has lost our mark. */}}
    {{- $ours := and $live (dig "schema" "openAPIV3Schema" "title" "" (first $live.spec.versions) | eq "minimal") }}
    {{- $wanted = and (get $foreign $part) (or (not $live) $ours) }}
    {{- $_ := set (first $crd.spec.versions).schema.openAPIV3Schema "title" "minimal" }}
  {{- end }}
  {{- if $wanted }}
    {{- /* Deleting a CRD would delete the user's objects. */}}
    {{- $annotations := dict "helm.sh/resource-policy" "keep" }}
    {{- if and (eq $owner "own") (gt (len $crd.spec.versions) 1) }}
      {{- $annotations = merge $annotations (include "jackstay.trust" $ | fromYaml) }}
      {{- $service := dict "name" "jackstay-webhooks" "namespace" $.Release.Namespace "path" "/convert" "port" 443 }}
      {{- $webhook := dict "conversionReviewVersions" (list "v1") "clientConfig" (dict "service" $service) }}
      {{- $_ := set $crd.spec "conversion" (dict "strategy" "Webhook" "webhook" $webhook) }}
    {{- end }}
    {{- $_ := set $crd.metadata "annotations" $annotations }}
---
{{ toYaml $crd }}
  {{- end }}
{{- end }}
