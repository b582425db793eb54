{{- if .Values.peerpods.enabled }}
{{- with .Values.peerpods.runtimeClass }}
{{- if .create }}
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata:
  name: {{ quote .name }}
handler: {{ quote .handler }}
overhead:
  podFixed: {{ toJson .overhead }}
{{- end }}
{{- end }}
{{- with .Values.peerpods.adaptorAccount.namespaces }}
{{- range . }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cloud-api-adaptor
  namespace: {{ quote . }}
{{- end }}
{{- $rules := $.Files.Get "files/rules/adaptor.yaml" }}
{{- include "jackstay.clusterRole" (dict "root" $ "name" "jackstay-adaptor" "account" "cloud-api-adaptor" "namespaces" . "rules" $rules) }}
{{- end }}
{{- end }}
