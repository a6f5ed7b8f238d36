"""What models and back ends share: data, observation sites, families and the kernel."""
