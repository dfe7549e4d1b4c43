"""Find, fetch and store studies in a PACS, over DICOM and DICOMweb."""
