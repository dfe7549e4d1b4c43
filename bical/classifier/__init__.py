"""Fine-tuning an encoder to classify reports (Chambon, Cook and Langlotz 2023)."""
