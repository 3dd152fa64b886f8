{{/*
A workload's `kafka` values as JSON: `env`, its GUARDIAN_* variables, and `files`, the Secrets that they point to.
*/}}
{{- define "guardian.kafka" -}}
{{- $folder := "/etc/guardian/kafka" -}}
{{- $properties := dict -}}
{{- $files := list -}}
{{- $env := dict -}}

{{- $tls := or .tls.enabled .tls.ca.secretName .tls.client.secretName -}}
{{- if .sasl.mechanism -}}
  {{- $_ := set $properties "sasl.mechanism" .sasl.mechanism -}}
  {{- if $tls -}}
    {{- $_ := set $properties "security.protocol" "SASL_SSL" -}}
  {{- else if not .propertiesFile.secretName -}}
    {{- /* A properties file may turn TLS on, and SASL settings must not turn it off. */ -}}
    {{- $_ := set $properties "security.protocol" "SASL_PLAINTEXT" -}}
  {{- end -}}
{{- else if or .tls.enabled (and $tls (not .propertiesFile.secretName)) -}}
  {{- /* With only certificates set, a properties file chooses the protocol, since it may configure SASL. */ -}}
  {{- $_ := set $properties "security.protocol" "SSL" -}}
{{- end -}}

{{- with .sasl -}}
  {{- if and (or .secretName .username) (not .mechanism) -}}
    {{- fail "kafka.sasl needs a mechanism, such as SCRAM-SHA-512" -}}
  {{- end -}}
  {{- if .secretName -}}
    {{- $_ := set $properties "sasl.username" (dict "secretKeyRef" (dict "name" .secretName "key" .usernameKey)) -}}
    {{- $_ := set $properties "sasl.password" (dict "secretKeyRef" (dict "name" .secretName "key" .passwordKey)) -}}
  {{- end -}}
  {{- with .username -}}{{- $_ := set $properties "sasl.username" . -}}{{- end -}}
{{- end -}}

{{- range list
  (list "ssl.ca.location" "ca.crt" .tls.ca.secretName .tls.ca.key)
  (list "ssl.certificate.location" "client.crt" .tls.client.secretName .tls.client.certificateKey)
  (list "ssl.key.location" "client.key" .tls.client.secretName .tls.client.privateKeyKey)
  (list "" "client.properties" .propertiesFile.secretName .propertiesFile.key) -}}
  {{- $property := index . 0 -}}{{- $path := index . 1 -}}{{- $secret := index . 2 -}}{{- $key := index . 3 -}}
  {{- if $secret -}}
    {{- $files = append $files (dict "secret" (dict "name" $secret "items" (list (dict "key" $key "path" $path)))) -}}
    {{- $_ := set (empty $property | ternary $env $properties) ($property | default "GUARDIAN_COMMAND_CONFIG") (printf "%s/%s" $folder $path) -}}
  {{- end -}}
{{- end -}}

{{- with .bootstrapServers -}}{{- $_ := set $env "GUARDIAN_BOOTSTRAP_SERVERS" . -}}{{- end -}}
{{- range $name, $value := .properties -}}
  {{- if include "guardian.isPlainSecret" (list $name $value) -}}
    {{- fail (printf "kafka.properties: %s holds a secret; put it in a Secret, and name that under kafka.secretProperties" $name) -}}
  {{- end -}}
  {{- $_ := set $properties $name $value -}}
{{- end -}}
{{- range $name, $reference := .secretProperties -}}
  {{- $_ := set $properties $name (dict "secretKeyRef" $reference) -}}
{{- end -}}
{{- if not (or .bootstrapServers .propertiesFile.secretName (hasKey $properties "bootstrap.servers")) -}}
  {{- fail "set kafka.bootstrapServers to HOST:PORT" -}}
{{- end -}}

{{- range $name, $value := $properties -}}
  {{- $_ := set $env (printf "GUARDIAN_KAFKA_%s" (upper $name | replace "." "_")) $value -}}
{{- end -}}
{{- toJson (dict "env" $env "files" $files "folder" $folder) -}}
{{- end -}}

{{/* Not empty for a property that holds a secret, unless it only refers to one. Takes a list: its name and value. */}}
{{- define "guardian.isPlainSecret" -}}
{{- $secret := regexMatch `password|passphrase|secret|jaas|key\.pem|keystore\.key|oauthbearer\.config|user\.info|auth\.token` (first .) -}}
{{- if and $secret (not (regexMatch `^\$\{(env|file|dir):[^}]+\}$` (toString (last .)))) -}}true{{- end -}}
{{- end -}}
