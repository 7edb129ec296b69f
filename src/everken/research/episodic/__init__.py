"""GeMCL's protocol: meta-train a backbone on episodes, then test it on unseen classes."""
