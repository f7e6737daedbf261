apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
cgroupDriver: cgroupfs
enableServer: false
makeIPTablesUtilChains: false
clusterDNS: [10.0.2.15]
clusterDomain: cluster.local
# A test lowers the kernel's limit below this, to have the kubelet evict.
evictionHard: { pid.available: '5000' }
evictionPressureTransitionPeriod: 1s
