{{- define "usher.natsConfig" -}}
# The variables come from the StatefulSet. NATS takes 0.0.0.0 to mean both IPv4 and IPv6.
server_name: $POD_NAME
listen: "0.0.0.0:4222"
http: "0.0.0.0:8222"

authorization {
  user: usher
  password: $QUOTED_PASSWORD
}
{{- if .tlsSecret }}

tls {
  cert_file: "/etc/nats-tls/tls.crt"
  key_file: "/etc/nats-tls/tls.key"
}
{{- end }}

# Holds only the history of transitions.
jetstream {
  store_dir: "/data"
  max_memory_store: 64MB
  max_file_store: {{ int .maxStoreMiB }}MB
}

# The address is here because the flag --cluster would drop this block's authorization.
cluster {
  name: usher
  listen: "0.0.0.0:6222"
  no_advertise: true
  routes: $ROUTES
  authorization {
    user: route
    password: $QUOTED_PASSWORD
  }
  {{- if .tlsSecret }}
  tls {
    cert_file: "/etc/nats-tls/tls.crt"
    key_file: "/etc/nats-tls/tls.key"
    ca_file: "/etc/nats-tls/ca.crt"
  }
  {{- end }}
}
{{- end }}
